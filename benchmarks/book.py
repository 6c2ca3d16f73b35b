"""The book's tables that have a response."""

BOOK = {  # The response, and the columns that give it away or name the rows.
    "Auto": ("mpg", ["name"]),
    "Bikeshare": ("bikers", ["casual", "registered"]),
    "Boston": ("medv", []),
    "Carseats": ("Sales", []),
    "College": ("Private", []),
    "Default": ("default", []),
    "Hitters": ("Salary", []),
    "OJ": ("Purchase", []),
    "Smarket": ("Direction", ["Today"]),
    "Wage": ("wage", ["logwage"]),
}

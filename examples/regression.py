"""Linear, logistic and Poisson regression, from the first fit to one that its checks have improved."""

import fhat as fh

boston = fh.datasets.load("Boston")
line = fh.OLS("medv ~ lstat + rm").fit(boston)
print(line.summary(), end="\n\n")
line.plot().savefig("regression-diagnostics.png")

# The findings name two curves. Do they earn their coefficients?
curves = fh.OLS("medv ~ ns(lstat, df=4) + ns(rm, df=4)").fit(boston)
print(fh.anova(line, curves).to_string(), end="\n\n")
curves.plot("effect").savefig("regression-effects.png")

# Students default more often, but less often than others with the same balance.
default = fh.datasets.load("Default")
for formula in ("default ~ student", "default ~ student + balance"):
    odds = fh.Logistic(formula).fit(default).ratios().loc["student[Yes]"]
    print(f"{formula}: a student's odds are {odds.estimate:.2f} times ({odds.conf_low:.2f} to {odds.conf_high:.2f})")

# Poisson standard errors are far too small for counts that vary this much.
bikes = fh.datasets.load("Bikeshare")
for family in ("poisson", "quasipoisson", "negative_binomial"):
    temp = fh.GLM("bikers ~ factor(hr) + workingday + temp", family=family).fit(bikes).coef_table().loc["temp"]
    print(f"{family}: temperature has a coefficient of {temp.estimate:.3f} ± {temp.std_error:.3f}")

"""Beyond linearity: wage against age, by polynomials, splines, local regression and additive models."""

import fhat as fh

wage = fh.datasets.load("Wage")

print("What degree of polynomial does age need?")
print(fh.anova(*(fh.OLS(f"wage ~ poly(age, {degree})").fit(wage) for degree in range(1, 6))).to_string())

print("\nCurves of many kinds predict about equally well, and better than a line:")
curves = [fh.OLS(f"wage ~ {term}") for term in ("age", "poly(age, 4)", "cut(age, 8)", "bs(age, df=6)", "ns(age, df=4)")]
curves += [fh.SmoothingSpline("wage ~ age"), fh.Loess("wage ~ age", span=0.5), fh.GAM("wage ~ s(age)")]
for curve in curves:
    print(f"{curve!r:40} {fh.cross_validate(curve, wage)}")

spline = fh.SmoothingSpline("wage ~ age").fit(wage)
print(f"\nLeave-one-out gives the smoothing spline {spline.df_:.1f} degrees of freedom.\n")
spline.plot().savefig("smoothing_spline.png")
fh.Loess("wage ~ age").fit(wage).plot().savefig("loess.png")

additive = fh.GAM("wage ~ s(age) + s(year) + education").fit(wage)
print(additive.summary())
additive.plot().savefig("gam.png")

print("\nDoes year need a curve?")
print(fh.anova(fh.GAM("wage ~ s(age) + year + education").fit(wage), additive).to_string())

# No one without a diploma earns above 250, so that level would have no finite estimate.
schooled = wage[wage.education != "1. < HS Grad"]
high = fh.GAM("I(wage > 250) ~ s(age) + year + education", family="binomial").fit(schooled)
print("\nThe chance of a wage above 250 with an advanced degree, at 30 and at 50:")
print(high.predict_interval({"age": [30, 50], "year": 2009, "education": "5. Advanced Degree"}))
high.plot().savefig("logistic_gam.png")

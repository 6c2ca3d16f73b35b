# Writes smoothing.json: what splines, stats, mgcv and gam give on the book's tables. Run it in this folder.
for (package in c("splines", "jsonlite")) suppressMessages(library(package, character.only = TRUE))
table_of <- function(name) read.csv(file.path("../../src/fhat/tables/data", paste0(name, ".csv")), stringsAsFactors = TRUE)
spaced <- function(d) round(seq(1, nrow(d), length.out = 12))
out <- list()

x <- table_of("Boston")$lstat; at <- c(-5, 1.73, 4, 11.5, 30, 37.97, 50)
for (call in c("bs(x, df=7)", "bs(x, df=4, degree=1)", "bs(x, df=8, degree=5)", "bs(x)", "ns(x, df=5)", "ns(x, knots=c(5, 20))", "ns(x, df=1)"))
  out$bases[[call]] <- unname(suppressWarnings(predict(eval(str2lang(call)), at))[, , drop = FALSE])
out$bases[["ns(x, df=3, boundary=[3, 25])"]] <- unname(predict(ns(x, df = 3, Boundary.knots = c(3, 25)), at)[, ])

local <- function(name, f, span, degree, weights = NULL, robust = 0) {
  d <- table_of(name); d$w <- if (is.null(weights)) 1 else d[[weights]]; rows <- spaced(d)
  m <- loess(as.formula(f), d, w, span = span, degree = degree, surface = "direct", statistics = "exact",
             family = if (robust) "symmetric" else "gaussian")
  p <- predict(m, d[rows, ], se = TRUE)
  list(table = name, formula = f, options = list(span = span, degree = degree, robust = robust), weights = weights,
       rows = rows - 1, fit = unname(p$fit), se = unname(p$se.fit), edf = m$trace.hat, rse = m$s)
}
out$loess <- list(
  local("Boston", "medv ~ lstat", 0.3, 0), local("Boston", "medv ~ lstat", 0.2, 2), local("Boston", "medv ~ lstat", 2, 1),
  local("Boston", "medv ~ lstat + rm", 0.5, 2), local("Boston", "medv ~ lstat + rm + dis + age", 0.75, 2),
  local("Auto", "mpg ~ weight + year + acceleration", 0.4, 1), local("Auto", "mpg ~ weight", 0.5, 2, "cylinders"),
  local("Boston", "medv ~ lstat", 0.5, 2, robust = 3))

additive <- function(name, f, family, options = list(), weights = NULL, rows_used = NULL) {
  d <- table_of(name); d$w <- if (is.null(weights)) 1 else d[[weights]]
  if (!is.null(rows_used)) d <- d[seq_len(rows_used), ]
  r <- gsub("\\bs\\(([^()]*)\\)", "s(\\1, bs = 'cr')", f); rows <- spaced(d)
  m <- mgcv::gam(as.formula(r), family, d, weights = w, method = "REML")
  p <- predict(m, d[rows, ], se.fit = TRUE); s <- summary(m)
  list(table = name, n = nrow(d), formula = f, options = options, weights = weights, rows = rows - 1,
       eta = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(m$edf), deviance = deviance(m),
       smooth_edf = I(unname(s$s.table[, 1])), smooth_p = I(unname(s$s.table[, 4])),
       estimate = I(unname(s$p.table[, 1])), std_error = I(unname(s$p.table[, 2])))
}
counts <- "bikers ~ s(hr) + s(temp) + s(windspeed) + workingday"
out$mgcv <- list(
  additive("Auto", "mpg ~ s(weight) + s(acceleration) + s(displacement, k=20) + year", gaussian(), weights = "cylinders"),
  additive("Carseats", "Sales ~ s(Price) + s(Population) + s(Education, k=9) + s(Age) + ShelveLoc", gaussian()),
  additive("Wage", "wage ~ s(age, by=jobclass) + jobclass", gaussian()),
  additive("Boston", "medv ~ s(lstat) + s(crim) + s(dis) + chas", gaussian("log"), list(link = "log")),
  additive("Boston", "medv ~ s(lstat) + s(rm) + s(age)", Gamma("log"), list(family = "gamma", link = "log")),
  additive("Auto", "mpg ~ s(horsepower) + s(year)", Gamma(), list(family = "gamma")),
  additive("OJ", "Purchase ~ s(LoyalCH) + s(PriceDiff) + s(WeekofPurchase)", binomial(), list(family = "binomial")),
  additive("College", "Private ~ s(Outstate) + s(Enroll) + s(Books)", binomial("probit"), list(family = "binomial", link = "probit")),
  additive("Carseats", "Advertising ~ s(Sales) + s(Age) + offset(log(Population))", poisson(), list(family = "poisson")),
  additive("Bikeshare", counts, quasipoisson(), list(family = "quasipoisson"), rows_used = 1500),
  additive("Bikeshare", counts, mgcv::nb(), list(family = "negative_binomial"), rows_used = 1500))

backfitted <- function(name, f, family = "gaussian") {
  d <- table_of(name); rows <- spaced(d)
  m <- gam::gam(as.formula(f), family, d)
  list(table = name, formula = f, options = list(family = family), rows = rows - 1, fit = unname(fitted(m)[rows]), deviance = deviance(m))
}
suppressMessages(library(gam))
out$gam <- list(
  backfitted("Boston", "medv ~ lo(lstat, span=0.5) + lo(rm, span=0.6, degree=2)"),
  backfitted("Boston", "medv ~ s(lstat, df=6) + s(crim, df=3) + s(rm, df=2.5)"),
  backfitted("College", "Private ~ s(Outstate, df=3) + lo(PhD, span=0.7)", "binomial"),
  backfitted("Wage", "wage ~ s(year, df=4) + lo(age, span=0.7) + education"),
  backfitted("Auto", "mpg ~ lo(horsepower, span=0.4) + lo(year, span=0.8)"))

writeLines(toJSON(out, digits = I(9), auto_unbox = TRUE, null = "null"), "smoothing.json")

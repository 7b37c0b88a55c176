# Fit one formula with lme4, for mixed_models.py.
#
#     Rscript benchmarks/mixed_models.R FOLDER FORMULA [CATEGORY ...]
#
# Reads FOLDER/rows.csv, whose column `fold` marks the rows to hold out, and writes CSV files there.

suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], paste0(name, ".csv"))
formula <- as.formula(arguments[2])
rows <- read.csv(path("rows"), stringsAsFactors = TRUE)
for (name in arguments[-(1:2)]) rows[[name]] <- factor(paste0("=", rows[[name]]))

folds <- setdiff(unique(rows$fold), -1)
is_timed <- length(folds) == 0
# lme4's default tolerance leaves the third digit open. A timed fit skips its convergence check.
precise <- lmerControl(optCtrl = list(xtol_abs = 1e-10, ftol_abs = 1e-10, xtol_rel = 1e-10))
control <- if (is_timed) lmerControl(calc.derivs = FALSE) else precise
seconds <- system.time(model <- lmer(formula, rows, control = control))

estimates <- coef(summary(model))
is_small <- nrow(rows) < 2000
freedom <- if (is_small) coef(summary(lmerTest::as_lmerModLmerTest(model)))[, "df"] else NA
write.csv(data.frame(
  term = sub("(Intercept)", "(intercept)", rownames(estimates), fixed = TRUE),
  estimate = estimates[, 1], standard_error = estimates[, 2], df = freedom
), path("fixed"), row.names = FALSE)

variances <- subset(as.data.frame(VarCorr(model)), is.na(var2))
write.csv(data.frame(
  group = sub("Residual", "(residual)", variances$grp),
  term = ifelse(is.na(variances$var1), "", sub("Intercept", "intercept", variances$var1)),
  variance = variances$vcov
), path("variances"), row.names = FALSE)

errors <- unlist(lapply(folds, function(fold) {
  test <- rows[rows$fold == fold, ]
  fitted <- lmer(formula, rows[rows$fold != fold, ], control = lmerControl(calc.derivs = FALSE))
  predict(fitted, test, allow.new.levels = TRUE) - test[[all.vars(formula)[1]]]
}))
write.csv(data.frame(
  log_likelihood = as.numeric(logLik(model)),
  rmse = if (is_timed) NA else sqrt(mean(errors^2)),
  cpu_seconds = seconds[["user.self"]] + seconds[["sys.self"]],
  version = as.character(packageVersion("lme4"))
), path("overall"), row.names = FALSE)

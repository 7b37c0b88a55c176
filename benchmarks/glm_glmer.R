# Fit glmer and glmmTMB to the table that glm.py has written to a folder.
#
#     Rscript glm_glmer.R FOLDER FAMILY answers|seconds
#
# rows.csv has the columns y, task, fold, perhaps trials and item, and the features.

suppressPackageStartupMessages({
  library(lme4)
  library(glmmTMB)
})
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
family <- arguments[2]

rows <- read.csv("rows.csv")
if (is.null(rows$trials)) rows$trials <- 1
groups <- intersect(c("task", "item"), names(rows))
rows[groups] <- lapply(rows[groups], factor)
features <- setdiff(names(rows), c("y", "fold", "trials", groups))
response <- if (max(rows$trials) > 1) quote(cbind(y, trials - y)) else "y"
formula <- reformulate(c(features, sprintf("(1 | %s)", groups)), response)

# glmer offers quadrature only with one grouping column.
accurate_fit <- function(rows) {
  points <- if (length(groups) == 1) 25 else 1
  glmer(formula, rows, family, nAGQ = points, control = glmerControl("bobyqa"))
}

least_seconds <- function(fit) {
  min(replicate(3, sum(system.time(suppressWarnings(fit(formula, rows, family)))[1:2])))
}

if (arguments[3] == "seconds") {
  seconds <- data.frame(glmer = least_seconds(glmer), glmmTMB = least_seconds(glmmTMB))
  write.csv(seconds, "seconds.csv", row.names = FALSE)
} else {
  model <- accurate_fit(rows)
  table <- coef(summary(model))
  estimates <- data.frame(
    term = c("(intercept)", features),
    estimate = table[, 1],
    standard_error = table[, 2],
    task_spread = sqrt(VarCorr(model)$task[1]),
    versions = sprintf("R %s, lme4 %s", getRversion(), packageVersion("lme4"))
  )
  write.csv(estimates, "estimates.csv", row.names = FALSE)

  expected <- rep(NA, nrow(rows))
  for (fold in 0:max(rows$fold)) {
    test <- rows$fold == fold
    means <- predict(accurate_fit(rows[!test, ]), rows[test, ], type = "response")
    expected[test] <- rows$trials[test] * means
  }
  write.csv(data.frame(expected), "expected.csv", row.names = FALSE)
}

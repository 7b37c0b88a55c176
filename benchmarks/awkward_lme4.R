# Fit lme4 to each split that awkward_lme4.py has written to a folder.
#
#     Rscript awkward_lme4.R FOLDER
#
# A split has the columns y, task, train, and the features: slope_* are numbers that vary within
# tasks, constant_* are numbers that do not, and category_* are categories.

suppressPackageStartupMessages(library(lme4))

# Every feature has a fixed effect. The first random part that lmer accepts is used; a singular
# fit or a warning about convergence is not a refusal.
fit_first_accepted <- function(rows) {
  features <- setdiff(names(rows), c("y", "task", "train"))
  slopes <- grep("^slope_", features, value = TRUE)
  effects <- paste(c("1", slopes), collapse = " + ")
  random_parts <- c(intercept = "(1 | task)")
  if (length(slopes) > 0) {
    random_parts <- c(
      correlated = sprintf("(%s | task)", effects),
      independent = sprintf("(%s || task)", effects),
      random_parts
    )
  }
  for (form in names(random_parts)) {
    formula <- reformulate(c(features, random_parts[[form]]), "y")
    model <- try(suppressMessages(suppressWarnings(lmer(formula, rows))), silent = TRUE)
    if (!inherits(model, "try-error")) {
      return(list(model = model, form = form))
    }
  }
  stop(model)
}

for (path in list.files(commandArgs(trailingOnly = TRUE), "csv$", full.names = TRUE)) {
  rows <- read.csv(path)
  categories <- grep("^(task|category_)", names(rows))
  rows[categories] <- lapply(rows[categories], factor)
  fit <- fit_first_accepted(rows[rows$train == 1, ])
  answer <- data.frame(
    value = predict(fit$model, rows, allow.new.levels = TRUE),
    form = fit$form,
    versions = sprintf("R %s, lme4 %s", getRversion(), packageVersion("lme4"))
  )
  write.csv(answer, sub("csv$", "answer", path), row.names = FALSE)
}

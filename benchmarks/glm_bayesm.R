# Write one of bayesm's conjoint studies to a folder, with rhierMnlRwMixture's predictions.
#
#     Rscript glm_bayesm.R FOLDER camera|bank
#
# Every fourth choice set is held out. The sampler has one normal component and its default
# priors, and makes 20,000 draws, of which the first half is discarded.

library(bayesm)
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])

long_rows <- function(task, X, chosen) {
  size <- nrow(X) / length(chosen)
  choice_set <- rep(seq_along(chosen), each = size)
  y <- as.integer(rep(1:size, length(chosen)) == chosen[choice_set])
  data.frame(task, choice_set, y, held_out = (choice_set + task) %% 4 == 0, X, row.names = NULL)
}

if (arguments[2] == "camera") {
  data(camera)
  people <- lapply(seq_along(camera), function(i) long_rows(i, camera[[i]]$X, camera[[i]]$y))
} else {
  # A row of this table is the difference between two offers.
  data(bank)
  pairs <- split(bank$choiceAtt, bank$choiceAtt$id)
  people <- lapply(seq_along(pairs), function(i) {
    differences <- as.matrix(pairs[[i]][, -(1:2)])
    both <- differences[rep(seq_len(nrow(differences)), each = 2), ] * c(1, 0)
    long_rows(i, both, 2 - pairs[[i]]$choice)
  })
}
features <- names(people[[1]])[-(1:4)]
size <- sum(people[[1]]$choice_set == 1)

training <- lapply(people, function(rows) {
  rows <- rows[!rows$held_out, ]
  list(y = (which(rows$y == 1) - 1) %% size + 1, X = as.matrix(rows[features]))
})
set.seed(0)
seconds <- system.time(capture.output(fit <- rhierMnlRwMixture(
  Data = list(p = size, lgtdata = training),
  Prior = list(ncomp = 1),
  Mcmc = list(R = 20000, keep = 10, nprint = 0)
)))

for (i in seq_along(people)) {
  odds <- exp(as.matrix(people[[i]][features]) %*% fit$betadraw[i, , 1001:2000])
  sets <- people[[i]]$choice_set
  people[[i]]$bayesm <- rowMeans(odds / rowsum(odds, sets)[sets, ])
}
write.csv(do.call(rbind, people), "rows.csv", row.names = FALSE)
write.csv(data.frame(bayesm = sum(seconds[1:2])), "seconds.csv", row.names = FALSE)

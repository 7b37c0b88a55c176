# Write the sales of the first brand in bayesm's orangeJuice table, for mixed_models.py.
#
#     Rscript benchmarks/export_orange_juice.R
#
# The data is from Montgomery, Marketing Science, 1997.

data(orangeJuice, package = "bayesm")
sales <- with(subset(orangeJuice$yx, brand == 1), data.frame(
  store, week, log_price = log(price1), deal, feature = feat, log_volume = logmove
))
folder <- file.path(Sys.getenv("MTL_DATA_HOME", "."), "extra")
dir.create(folder, recursive = TRUE, showWarnings = FALSE)
write.csv(sales, file.path(folder, "orange_juice.csv"), row.names = FALSE)

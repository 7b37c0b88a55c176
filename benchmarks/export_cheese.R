# Write bayesm's cheese table as the CSV that the benchmarks, the tests and the how-to page read.
#
#     Rscript benchmarks/export_cheese.R
#
# Needs R with bayesm, such as conda-forge's r-bayesm. The data is from Boatwright, McCulloch and
# Rossi, JASA, 1999.

data(cheese, package = "bayesm")
sales <- with(cheese, data.frame(
  task = RETAILER,
  log_price = log(PRICE),
  display = DISP,
  log_volume = log(VOLUME)
))
folder <- file.path(Sys.getenv("MTL_DATA_HOME", "."), "extra")
dir.create(folder, recursive = TRUE, showWarnings = FALSE)
write.csv(sales, file.path(folder, "cheese.csv"), row.names = FALSE)

# Times cluster::daisy on a matrix, in CPU seconds, and saves its distances: Rscript daisy.R FOLDER
setwd(commandArgs(trailingOnly = TRUE)[1])
cells <- read.csv("matrix.csv", row.names = 1, na.strings = "?", colClasses = "factor")
cpu <- function() sum(proc.time()[c("user.self", "sys.self")])
distances <- cluster::daisy(cells, metric = "gower")
write.csv(as.matrix(distances), "distances.csv")
start <- cpu()
runs <- 0
while (cpu() - start < 1) {
  cluster::daisy(cells, metric = "gower")
  runs <- runs + 1
}
cat((cpu() - start) / runs)

# Times cluster::daisy on a matrix, in CPU seconds, and saves its distances: Rscript daisy.R FOLDER
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))
setwd(commandArgs(trailingOnly = TRUE)[1])
cells <- read.csv("matrix.csv", row.names = 1, na.strings = "?", colClasses = "factor")
distances <- cluster::daisy(cells, metric = "gower")
write.csv(as.matrix(distances), "distances.csv")
cat(seconds_each(function() cluster::daisy(cells, metric = "gower")))

# Arguments: rows file, number of columns, criterion, time limit, weights file. Prints seconds.
suppressMessages(library(OptimalDesign))
args <- commandArgs(trailingOnly = TRUE)
values <- readBin(args[1], "double", file.size(args[1]) / 8)
rows <- matrix(values, ncol = as.integer(args[2]), byrow = TRUE)
solve <- function(rows) {
  od_REX(rows, crit = args[3], eff = 1 - 1e-6, t.max = as.numeric(args[4]),
         echo = FALSE, track = FALSE)
}
set.seed(0)
invisible(solve(cbind(1, c(-1, 0.5, 0, 1))))  # loads and compiles its functions
cat("ready\n")
seconds <- system.time(result <- solve(rows))[["elapsed"]]
writeBin(as.numeric(result$w.best), args[5])
cat(seconds, "\n")

# Arguments: rows file, number of columns, criterion, time limit, weights file.
# Prints the seconds of a warm-up, and then of one solve for each line of input.
suppressMessages(library(OptimalDesign))
args <- commandArgs(trailingOnly = TRUE)
values <- readBin(args[1], "double", file.size(args[1]) / 8)
rows <- matrix(values, ncol = as.integer(args[2]), byrow = TRUE)
solve <- function(rows) {
  started <- Sys.time()
  result <- od_REX(rows, crit = args[3], eff = 1 - 1e-6, t.max = as.numeric(args[4]),
                   echo = FALSE, track = FALSE)
  seconds <- as.numeric(Sys.time() - started, units = "secs")
  writeBin(as.numeric(result$w.best), args[5])
  cat(seconds, "\n")
}
set.seed(0)
solve(cbind(1, c(-1, 0.5, 0, 1)))
input <- file("stdin", "r")
while (length(readLines(input, 1))) solve(rows)

# Restart an R peer until the time is up. Usage: Rscript exact_search.R PEER MATRIX.csv RUNS SECONDS SEED
# Prints the seconds taken to find its best design, then its 0-based candidate rows.
arguments <- commandArgs(trailingOnly = TRUE)
features <- as.matrix(read.csv(arguments[2], header = FALSE))
table <- as.data.frame(features)
runs <- as.integer(arguments[3])
seconds <- as.numeric(arguments[4])
set.seed(as.integer(arguments[5]))

search <- switch(arguments[1],
  AlgDesign = function(restarts, limit) {
    AlgDesign::optFederov(~ . - 1, table, nTrials = runs, nRepeats = restarts)$rows
  },
  # Phi.app saves od_KL from solving the relaxation, which it uses only for its report.
  OptimalDesign = function(restarts, limit) {
    found <- OptimalDesign::od_KL(features, runs, Phi.app = 1, rest.max = restarts,
                                  t.max = limit, echo = FALSE, track = FALSE)
    rep(found$supp, found$w.supp)
  }
)
attempt <- function(restarts, limit) tryCatch(search(restarts, limit), error = function(e) NULL)

# Batches grow, so that setting up a call costs little and the clock is still read often.
race <- function(seconds) {
  started <- Sys.time()
  elapsed <- function() as.numeric(Sys.time()) - as.numeric(started)
  best <- -Inf
  report <- NULL
  done <- 0
  while ((before <- elapsed()) < seconds) {
    restarts <- max(1, floor(min(done / 4, done * (seconds - before) / max(before, 1e-9))))
    rows <- attempt(restarts, seconds - before)
    after <- elapsed()
    done <- done + restarts
    value <- if (is.null(rows)) -Inf else determinant(crossprod(features[rows, ]))$modulus
    if (value > best + 1e-9) {
      best <- value
      report <- c(before + (after - before) * (restarts + 1) / (2 * restarts), rows - 1)
    }
  }
  report
}

sink(nullfile())  # od_KL prints even when told not to
invisible(loadNamespace(arguments[1]))
for (warm_up in 1:2) race(0.1)  # loading and byte-compiling are not timed
report <- race(seconds)
sink()
if (!is.null(report)) cat(report, "\n")

cpu <- function() sum(proc.time()[c("user.self", "sys.self")])

# The mean over at least a second, since R's clock is coarse.
seconds_each <- function(job) {
  job()
  start <- cpu()
  runs <- 0
  while (cpu() - start < 1) {
    job()
    runs <- runs + 1
  }
  (cpu() - start) / runs
}

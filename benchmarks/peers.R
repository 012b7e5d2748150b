# Times the peers on the files in a folder, in CPU seconds: Rscript peers.R JOB FOLDER [ITERATIONS]
arguments <- commandArgs(trailingOnly = TRUE)
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))
setwd(arguments[2])
suppressMessages(library(ape))

if (arguments[1] == "read") {
  cat(seconds_each(function() read.tree("tree.nwk")))
  quit()
}
tree <- read.tree("tree.nwk")
traits <- read.csv("traits.csv")
rownames(traits) <- traits$species

if (arguments[1] == "mcmcglmm") {
  suppressMessages(library(MCMCglmm))
  # Its best settings: a parameter-expanded prior and no thinning. Inverting the tree is not timed.
  inverse <- inverseA(tree, scale = FALSE)$Ainv
  prior <- list(G = list(G1 = list(V = 1, nu = 1, alpha.mu = 0, alpha.V = 100)), R = list(V = 1, nu = 0.002))
  iterations <- as.integer(arguments[3])
  set.seed(1)
  start <- cpu()
  fit <- MCMCglmm(y ~ x, random = ~species, ginverse = list(species = inverse), data = traits, prior = prior,
                  nitt = iterations, burnin = iterations %/% 20, thin = 1, verbose = FALSE, DIC = FALSE)
  cat(cpu() - start)
  total <- rowSums(fit$VCV)
  write.csv(cbind(fit$Sol, sigma = sqrt(total), lambda = fit$VCV[, 1] / total), "draws.csv", row.names = FALSE)
} else if (arguments[1] %in% c("threshold", "poisson")) {
  suppressMessages(library(MCMCglmm))
  # Its threshold family mixes best of those for a binary trait. The priors are as near to ours as it allows.
  inverse <- inverseA(tree, scale = FALSE)$Ainv
  is_count <- arguments[1] == "poisson"
  prior <- list(B = list(mu = c(0, 0), V = diag(c(25, 4))),
                G = list(G1 = list(V = 1, nu = 1000, alpha.mu = 0, alpha.V = 4)),
                R = if (is_count) list(V = 0.1, nu = 1) else list(V = 1, fix = 1))
  iterations <- as.integer(arguments[3])
  set.seed(1)
  start <- cpu()
  fit <- MCMCglmm(y ~ x, random = ~species, family = arguments[1], ginverse = list(species = inverse), data = traits,
                  prior = prior, nitt = iterations, burnin = iterations %/% 20, thin = 1, verbose = FALSE, DIC = FALSE)
  cat(cpu() - start)
  write.csv(cbind(fit$Sol, sqrt(fit$VCV[, 1:(1 + is_count)])), "draws.csv", row.names = FALSE)
} else if (arguments[1] == "pgls") {
  suppressMessages(library(phylolm))
  cat(seconds_each(function() phylolm(y ~ x, traits, tree, model = "lambda")))
} else if (arguments[1] == "shifts") {
  suppressMessages(library(PhylogeneticEM))
  # It is told the true alpha, which saves it a search. Prints the tips below each shift, a line each.
  y <- matrix(traits[tree$tip.label, "y"], 1, dimnames = list("y", tree$tip.label))
  invisible(capture.output(fit <- suppressMessages(suppressWarnings(
    PhyloEM(tree, y, process = "scOU", alpha = as.numeric(arguments[3]), K_max = 10, progress.bar = FALSE)
  ))))
  below <- enumerate_tips_under_edges(tree)
  for (edge in params_process(fit)$shifts$edges) cat(tree$tip.label[below[[edge]]], "\n")
} else if (arguments[1] == "pagel") {
  suppressMessages(library(phytools))
  start <- cpu()
  invisible(fitPagel(tree, setNames(factor(traits$x), traits$species), setNames(factor(traits$y), traits$species)))
  cat(cpu() - start)
} else if (arguments[1] %in% c("mk_likelihood", "mk_fit")) {
  suppressMessages(library(castor))
  states <- traits[tree$tip.label, "state"] + 1
  rates <- as.matrix(read.csv("rates.csv", row.names = 1))
  if (arguments[1] == "mk_fit") {
    # Pagel's eight rates, from castor's default of one start. Prints the time, and writes the rates.
    index <- matrix(0, 4, 4)
    index[rates > 0] <- 1:8
    fit <- function() fit_mk(tree, 4, states, rate_model = index, root_prior = "flat", check_input = FALSE)
    cat(seconds_each(fit))
    write.csv(fit()$transition_matrix, "fitted.csv", row.names = FALSE)
  } else {
    # What fit_mk does for each likelihood. No exported function of castor gives one as quickly.
    priors <- diag(4)[states, ]
    one <- function() {
      castor:::Mk_loglikelihood_CPP(
        Ntips = length(states), Nnodes = tree$Nnode, Nedges = nrow(tree$edge), Nstates = 4,
        tree_edge = as.vector(t(tree$edge)) - 1, edge_length = tree$edge.length,
        transition_matrix = as.vector(t(rates)), prior_probabilities_per_tip = as.vector(t(priors)),
        root_prior_type = "custom", root_prior = rep(0.25, 4), oldest_age = -1, runtime_out_seconds = 0,
        exponentiation_accuracy = 1e-3, max_polynomials = 1000
      )
    }
    cat(seconds_each(one), one()$loglikelihood)
  }
} else if (arguments[1] == "likelihood") {
  suppressMessages(library(phylolm))
  tree <- reorder(tree, "pruningwise")
  y <- traits[tree$tip.label, "y", drop = FALSE]
  cat(seconds_each(function() three.point.compute(tree, P = y, check.pruningwise = FALSE, check.names = FALSE)))
}

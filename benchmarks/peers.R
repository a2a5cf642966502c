# Times one peer on a cohort that is already in memory. R's start-up, loading packages and reading are left out.
# Usage: Rscript peers.R JOB FOLDER PATIENTS REPEATS HARM BENEFIT
# It prints the best time in seconds, then the threshold that the peer found for each marker.
given <- commandArgs(trailingOnly = TRUE)
folder <- given[2]
patients <- as.integer(given[3])
harm <- as.numeric(given[5])
benefit <- as.numeric(given[6])
columns <- matrix(readBin(file.path(folder, "cohort.bin"), "double", 3 * patients), ncol = 3, byrow = TRUE)
cohort <- data.frame(ill = as.integer(columns[, 1]), m0 = columns[, 2], m1 = columns[, 3])
markers <- c("m0", "m1")

# The direction and the classes are given, so that neither package spends time working them out.
point_estimate <- function() sapply(markers, function(marker) {
  cutpointr::cutpointr(
    x = cohort[[marker]], class = cohort$ill, pos_class = 1, neg_class = 0, direction = ">=", silent = TRUE,
    method = cutpointr::minimize_metric, metric = cutpointr::misclassification_cost, cost_fp = harm, cost_fn = benefit
  )$optimal_cutpoint
})

bootstrap <- function() sapply(markers, function(marker) {
  curve <- pROC::roc(cohort$ill, cohort[[marker]], levels = c(0, 1), direction = "<", quiet = TRUE)
  pROC::ci.coords(
    curve, "best", ret = c("threshold", "sensitivity", "specificity"), boot.n = 1000, progress = "none",
    best.weights = c(benefit / harm, mean(cohort$ill)), best.policy = "random"
  )$threshold[2]
})

# Kornak and Lu's model: bivariate normal logarithms in each outcome. JAGS samples it by conjugate Gibbs steps.
# The clock covers compiling and sampling. No burn-in is charged, and nor is turning the draws into a decision.
paper <- "model {
  for (i in 1:patients) { logs[i, 1:2] ~ dmnorm(mu[group[i], ], precision[group[i], , ]) }
  for (k in 1:2) {
    mu[k, 1:2] ~ dmnorm(zero, vague)
    precision[k, 1:2, 1:2] ~ dwish(scatter, 2)
  }
  cases ~ dbin(prevalence, patients)
  prevalence ~ dbeta(1, 1)
}"
gibbs <- function() {
  data <- list(
    logs = log(as.matrix(cohort[markers])), group = cohort$ill + 1, patients = patients, cases = sum(cohort$ill),
    zero = c(0, 0), vague = diag(1e-3, 2), scatter = diag(1e-4, 2)
  )
  seed <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
  model <- rjags::jags.model(textConnection(paper), data, seed, n.adapt = 0, quiet = TRUE)
  sampling <<- system.time(
    draws <<- rjags::jags.samples(model, c("mu", "precision", "prevalence"), 20000, progress.bar = "none")
  )[["elapsed"]]
  NULL
}

set.seed(1)
invisible(suppressMessages(loadNamespace(given[1])))
job <- list(cutpointr = point_estimate, pROC = bootstrap, rjags = gibbs)[[given[1]]]
seconds <- Inf
for (turn in seq_len(as.integer(given[4]))) {
  start <- Sys.time()
  found <- job()
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
if (given[1] == "rjags") {  # in place of thresholds, the time spent sampling; the draws go to files
  found <- sampling
  for (name in names(draws)) writeBin(as.vector(draws[[name]]), file.path(folder, name))
}
cat(seconds, found, "\n")

# Trains the MLP from R whenever r_session.py asks. It answers each line with one that starts with "@".
#
#   (start-up)  -> @ready, or @unavailable REASON
#   reset BATCH -> @ready, with the weights and data of PROBLEM and a new optimiser
#   train       -> @done PHASE=SECONDS ..., with the last loss and the weights in OUTCOME

arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("variant", "helpers", "problem", "outcome", "threads", "steps", "widths", "rate")
threads <- as.integer(arguments$threads)
steps <- as.integer(arguments$steps)
widths <- as.integer(strsplit(arguments$widths, ",")[[1]])
rate <- as.numeric(arguments$rate)

reply <- function(...) {
  cat("\n@", gsub("\\s+", " ", paste(c(...), collapse = " ")), "\n", sep = "")
  flush(stdout())
}

require_that <- function(what, loading) {
  tryCatch(loading, error = function(error) {
    reply("unavailable", what, "cannot load:", conditionMessage(error))
    quit(status = 0)
  })
}

# The two bindings spell the loop alike.
loop_in_r <- function(model, optimizer, x, y, mse_loss) {
  now <- function() unclass(Sys.time())
  seconds <- c(zero_grad = 0, forward = 0, loss = 0, backward = 0, step = 0)
  for (i in seq_len(steps)) {
    t0 <- now()
    optimizer$zero_grad()
    t1 <- now()
    prediction <- model(x)
    t2 <- now()
    loss <- mse_loss(prediction, y)
    t3 <- now()
    loss$backward()
    t4 <- now()
    optimizer$step()
    seconds <- seconds + (c(t1, t2, t3, t4, now()) - c(t0, t1, t2, t3, t4))
  }
  list(loss = loss, seconds = seconds)
}

# A binding is a function that makes a fresh model, and returns the function that trains it.
through_reticulate <- function(loop_in_python) {
  require_that("R's reticulate package", reticulate::py_config())
  # R has loaded its own BLAS, often the unoptimised reference one. Linux would bind torch's matrix
  # products to that, and the case would time another BLAS and not the binding.
  reticulate::py_run_string(paste(
    "import os, sys",
    "flags = sys.getdlopenflags()",
    "sys.setdlopenflags(flags | getattr(os, 'RTLD_DEEPBIND', 0))",
    "import torch",
    "sys.setdlopenflags(flags)",
    sep = "\n"
  ))
  torch <- reticulate::import("torch")
  torch$set_num_threads(threads)
  helpers <- reticulate::py_run_file(arguments$helpers)
  model <- helpers$network(as.list(widths))
  torch$optim$Adam(model$parameters()) # The first one imports for seconds, which is start-up too.
  write_outcome <- helpers$write_outcome
  train_with_phases <- helpers$train_with_phases
  mse_loss <- torch$nn$functional$mse_loss
  function(batch) {
    data <- helpers$read_problem(arguments$problem, model, batch)
    optimizer <- torch$optim$Adam(model$parameters(), lr = rate)
    function() {
      result <- if (loop_in_python) {
        train_with_phases(model, optimizer, data[[1]], data[[2]], steps)
      } else {
        loop_in_r(model, optimizer, data[[1]], data[[2]], mse_loss)
      }
      write_outcome(arguments$outcome, model, result$loss)
      unlist(result$seconds)
    }
  }
}

through_r_torch <- function() {
  require_that("R's torch package", torch::torch_tensor(1))
  torch::torch_set_num_threads(threads)
  linears <- Map(torch::nn_linear, head(widths, -1), widths[-1])
  layers <- do.call(c, lapply(linears, function(linear) list(linear, torch::nn_relu())))
  model <- do.call(torch::nn_sequential, head(layers, -1))
  function(batch) {
    problem <- file(arguments$problem, "rb")
    on.exit(close(problem))
    read_tensor <- function(...) {
      values <- readBin(problem, "double", prod(...), size = 4)
      torch::torch_tensor(values, dtype = torch::torch_float32())$reshape(c(...))
    }
    torch::with_no_grad(for (linear in linears) {
      linear$weight$copy_(read_tensor(rev(dim(linear$weight)))$t())
      linear$bias$copy_(read_tensor(dim(linear$bias)))
    })
    x <- read_tensor(batch, widths[1])
    y <- read_tensor(batch, 1)
    optimizer <- torch::optim_adam(model$parameters, lr = rate)
    function() {
      result <- loop_in_r(model, optimizer, x, y, torch::nnf_mse_loss)
      # R flattens by column, which turns torch's (outputs, inputs) into the reference's layout.
      values <- lapply(model$parameters, function(parameter) torch::as_array(parameter$detach()))
      writeBin(c(result$loss$item(), unlist(values, use.names = FALSE)), arguments$outcome, size = 4)
      result$seconds
    }
  }
}

fresh_training <- switch(arguments$variant,
  reticulate = through_reticulate(loop_in_python = FALSE),
  python_from_r = through_reticulate(loop_in_python = TRUE),
  r_torch = through_r_torch()
)
requests <- file("stdin", "r")
reply("ready")
while (length(request <- readLines(requests, n = 1))) {
  if (startsWith(request, "reset")) {
    train <- fresh_training(as.integer(sub("reset ", "", request)))
    reply("ready")
  } else {
    seconds <- train()
    reply("done", sprintf("%s=%.9f", names(seconds), seconds))
  }
}

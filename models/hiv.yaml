# Yearly progression of HIV under monotherapy: a plain Markov chain. The counts in the log are from
# Chancellor et al. (1997), as taught by Briggs, Claxton and Sculpher.
# A and B are bands of CD4 count, C is AIDS and D is death.
states: [A, B, C, D]
start: A
terminal: [D]
discount: 1
rewards:  # 1 for each year-end alive, so a state's value is the number of them to expect
  A: {A: 1, B: 1, C: 1}
  B: {B: 1, C: 1}
  C: {C: 1}
transitions:  # flat priors; nobody recovers
  A: {prior: {A: 1, B: 1, C: 1, D: 1}}
  B: {prior: {B: 1, C: 1, D: 1}}
  C: {prior: {C: 1, D: 1}}
log: hiv.csv

# The two-state world of Pavlov's thesis "Towards Global Reinforcement Learning", chapter 5,
# with its less consistent expert. The thesis prints exponents; these are concentrations, one higher.
states: [s1, s2]
actions: [a1, a2]
discount: 0.99
start: s1
rewards: {s1: 0, s2: 10}
transitions:
  s1:
    a1: {prior: {s1: 15, s2: 7}}
    a2: {prior: {s1: 2, s2: 2}}
  s2:
    a1: {prior: {s1: 3, s2: 9}}
    a2: {prior: {s1: 2, s2: 2}}
expert:
  doubt: 0  # The thesis's model.
  opinions:
    s1: {prior: {a1: 21, a2: 2}}
    s2: {prior: {a1: 11, a2: 2}}
truth:  # The rows of s2 are inferred, not published: see docs/problems.md.
  transitions:
    s1: {a1: {s1: 0.7, s2: 0.3}, a2: {s1: 0.5, s2: 0.5}}
    s2: {a1: {s1: 0.2, s2: 0.8}, a2: {s1: 0.9, s2: 0.1}}
log: two_state.csv

# The Chain world (Strens 2000), with one unknown slip probability.
# Action a moves forward and b resets to state 0, but each does the other one time in five.
# A reset pays 2, and staying in state 4 pays 10.
states: 5
actions: [a, b]
discount: 0.95
rewards:
  0: {a: {0: 2}, b: {0: 2}}
  1: {a: {0: 2}, b: {0: 2}}
  2: {a: {0: 2}, b: {0: 2}}
  3: {a: {0: 2}, b: {0: 2}}
  4: {a: {0: 2, 4: 10}, b: {0: 2, 4: 10}}
transitions:
  0:
    a: {shared: slip, to: {holds: 1, slips: 0}}
    b: {shared: slip, to: {holds: 0, slips: 1}}
  1:
    a: {shared: slip, to: {holds: 2, slips: 0}}
    b: {shared: slip, to: {holds: 0, slips: 2}}
  2:
    a: {shared: slip, to: {holds: 3, slips: 0}}
    b: {shared: slip, to: {holds: 0, slips: 3}}
  3:
    a: {shared: slip, to: {holds: 4, slips: 0}}
    b: {shared: slip, to: {holds: 0, slips: 4}}
  4:
    a: {shared: slip, to: {holds: 4, slips: 0}}
    b: {shared: slip, to: {holds: 0, slips: 4}}
shared:
  slip: {prior: {holds: 1, slips: 1}}
truth:
  shared:
    slip: {holds: 0.8, slips: 0.2}

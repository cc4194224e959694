# Gymnasium's slippery FrozenLake, 4x4. States count along the rows:
#    0  1  2  3      start  .     .     .
#    4  5  6  7      .      hole  .     hole
#    8  9 10 11      .      .     .     hole
#   12 13 14 15      hole   .     .     goal
# A move goes ahead, left or right, a third each; the prior knows only which cells are possible.
# The expert names an optimal action. The log is 200 simulated steps of a policy that follows the
# expert half the time and otherwise acts at random.
states: 16
actions: [left, down, right, up]
discount: 0.99
terminal: [5, 7, 11, 12, 15]
rewards:
  14: {down: {15: 1}, right: {15: 1}, up: {15: 1}}
transitions:
  0:
    left: {prior: {0: 1, 4: 1}}
    down: {prior: {0: 1, 1: 1, 4: 1}}
    right: {prior: {0: 1, 1: 1, 4: 1}}
    up: {prior: {0: 1, 1: 1}}
  1:
    left: {prior: {0: 1, 1: 1, 5: 1}}
    down: {prior: {0: 1, 2: 1, 5: 1}}
    right: {prior: {1: 1, 2: 1, 5: 1}}
    up: {prior: {0: 1, 1: 1, 2: 1}}
  2:
    left: {prior: {1: 1, 2: 1, 6: 1}}
    down: {prior: {1: 1, 3: 1, 6: 1}}
    right: {prior: {2: 1, 3: 1, 6: 1}}
    up: {prior: {1: 1, 2: 1, 3: 1}}
  3:
    left: {prior: {2: 1, 3: 1, 7: 1}}
    down: {prior: {2: 1, 3: 1, 7: 1}}
    right: {prior: {3: 1, 7: 1}}
    up: {prior: {2: 1, 3: 1}}
  4:
    left: {prior: {0: 1, 4: 1, 8: 1}}
    down: {prior: {4: 1, 5: 1, 8: 1}}
    right: {prior: {0: 1, 5: 1, 8: 1}}
    up: {prior: {0: 1, 4: 1, 5: 1}}
  6:
    left: {prior: {2: 1, 5: 1, 10: 1}}
    down: {prior: {5: 1, 7: 1, 10: 1}}
    right: {prior: {2: 1, 7: 1, 10: 1}}
    up: {prior: {2: 1, 5: 1, 7: 1}}
  8:
    left: {prior: {4: 1, 8: 1, 12: 1}}
    down: {prior: {8: 1, 9: 1, 12: 1}}
    right: {prior: {4: 1, 9: 1, 12: 1}}
    up: {prior: {4: 1, 8: 1, 9: 1}}
  9:
    left: {prior: {5: 1, 8: 1, 13: 1}}
    down: {prior: {8: 1, 10: 1, 13: 1}}
    right: {prior: {5: 1, 10: 1, 13: 1}}
    up: {prior: {5: 1, 8: 1, 10: 1}}
  10:
    left: {prior: {6: 1, 9: 1, 14: 1}}
    down: {prior: {9: 1, 11: 1, 14: 1}}
    right: {prior: {6: 1, 11: 1, 14: 1}}
    up: {prior: {6: 1, 9: 1, 11: 1}}
  13:
    left: {prior: {9: 1, 12: 1, 13: 1}}
    down: {prior: {12: 1, 13: 1, 14: 1}}
    right: {prior: {9: 1, 13: 1, 14: 1}}
    up: {prior: {9: 1, 12: 1, 14: 1}}
  14:
    left: {prior: {10: 1, 13: 1, 14: 1}}
    down: {prior: {13: 1, 14: 1, 15: 1}}
    right: {prior: {10: 1, 14: 1, 15: 1}}
    up: {prior: {10: 1, 13: 1, 15: 1}}
expert:
  opinions:
    0: {best: left, confidence: 0.8}
    1: {best: up, confidence: 0.8}
    2: {best: up, confidence: 0.8}
    3: {best: up, confidence: 0.8}
    4: {best: left, confidence: 0.8}
    6: {best: left, confidence: 0.8}
    8: {best: up, confidence: 0.8}
    9: {best: down, confidence: 0.8}
    10: {best: left, confidence: 0.8}
    13: {best: right, confidence: 0.8}
    14: {best: down, confidence: 0.8}
truth:  # Rounded rows are rescaled to sum to 1.
  transitions:
    0:
      left: {0: 0.666, 4: 0.333}
      down: {0: 0.333, 1: 0.333, 4: 0.333}
      right: {0: 0.333, 1: 0.333, 4: 0.333}
      up: {0: 0.666, 1: 0.333}
    1:
      left: {0: 0.333, 1: 0.333, 5: 0.333}
      down: {0: 0.333, 2: 0.333, 5: 0.333}
      right: {1: 0.333, 2: 0.333, 5: 0.333}
      up: {0: 0.333, 1: 0.333, 2: 0.333}
    2:
      left: {1: 0.333, 2: 0.333, 6: 0.333}
      down: {1: 0.333, 3: 0.333, 6: 0.333}
      right: {2: 0.333, 3: 0.333, 6: 0.333}
      up: {1: 0.333, 2: 0.333, 3: 0.333}
    3:
      left: {2: 0.333, 3: 0.333, 7: 0.333}
      down: {2: 0.333, 3: 0.333, 7: 0.333}
      right: {3: 0.666, 7: 0.333}
      up: {2: 0.333, 3: 0.666}
    4:
      left: {0: 0.333, 4: 0.333, 8: 0.333}
      down: {4: 0.333, 5: 0.333, 8: 0.333}
      right: {0: 0.333, 5: 0.333, 8: 0.333}
      up: {0: 0.333, 4: 0.333, 5: 0.333}
    6:
      left: {2: 0.333, 5: 0.333, 10: 0.333}
      down: {5: 0.333, 7: 0.333, 10: 0.333}
      right: {2: 0.333, 7: 0.333, 10: 0.333}
      up: {2: 0.333, 5: 0.333, 7: 0.333}
    8:
      left: {4: 0.333, 8: 0.333, 12: 0.333}
      down: {8: 0.333, 9: 0.333, 12: 0.333}
      right: {4: 0.333, 9: 0.333, 12: 0.333}
      up: {4: 0.333, 8: 0.333, 9: 0.333}
    9:
      left: {5: 0.333, 8: 0.333, 13: 0.333}
      down: {8: 0.333, 10: 0.333, 13: 0.333}
      right: {5: 0.333, 10: 0.333, 13: 0.333}
      up: {5: 0.333, 8: 0.333, 10: 0.333}
    10:
      left: {6: 0.333, 9: 0.333, 14: 0.333}
      down: {9: 0.333, 11: 0.333, 14: 0.333}
      right: {6: 0.333, 11: 0.333, 14: 0.333}
      up: {6: 0.333, 9: 0.333, 11: 0.333}
    13:
      left: {9: 0.333, 12: 0.333, 13: 0.333}
      down: {12: 0.333, 13: 0.333, 14: 0.333}
      right: {9: 0.333, 13: 0.333, 14: 0.333}
      up: {9: 0.333, 12: 0.333, 14: 0.333}
    14:
      left: {10: 0.333, 13: 0.333, 14: 0.333}
      down: {13: 0.333, 14: 0.333, 15: 0.333}
      right: {10: 0.333, 14: 0.333, 15: 0.333}
      up: {10: 0.333, 13: 0.333, 15: 0.333}
log: frozen_lake.csv

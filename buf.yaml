version: v2
modules:
  - path: proto
  - path: paper_trader
lint:
  use: [STANDARD]
breaking:
  use: [FILE]

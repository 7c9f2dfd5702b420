version: v2
lint:
  use: [STANDARD]

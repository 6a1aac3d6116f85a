rules:
  self-repository:
    disable: true # actionlint 1.7.12 rejects the `$/` syntax that this rule asks for

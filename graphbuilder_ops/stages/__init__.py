"""The six stages. Each takes a draft graph and gives the next; none knows which engine it is on."""

def compile_flow(words, table):
    return {}

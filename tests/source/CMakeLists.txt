ferry_add_pytests(source)

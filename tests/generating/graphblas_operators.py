import graphblas as gb

# It finds the types that an operator takes by compiling it for each, and catching the errors.
halve = gb.unary.register_anonymous(lambda x: x // 2)
vector = gb.Vector.from_coo([0, 2, 3], [10, 21, 32])
print(vector.apply(halve).new().to_coo()[1].tolist(), len(halve.types))

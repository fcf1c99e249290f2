import pde

field = pde.ScalarField.from_expression(pde.UnitGrid([16], periodic=True), "sin(x)")
equation = pde.PDE({"u": "laplace(u) - u**3"})
print(equation.solve(field, t_range=1, dt=0.01, tracker=None, backend="numba").data.round(6).tolist())

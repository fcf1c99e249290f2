"""An economics service: Markov chains, inequality and roots for the numbers that its users send."""

import numpy as np
import pandas as pd
import quantecon
from numba import njit


@njit
def excess_demand(price, supply):
    return 10 / (1 + price) - supply * price


def forecast(transitions, periods):
    chain = quantecon.MarkovChain(transitions)
    return float(chain.simulate(periods, init=0, random_state=1).sum() + chain.stationary_distributions[0, 0])


def inequality(incomes):
    return float(quantecon.lorenz_curve(incomes)[1].sum())


def equilibrium(low, high, supply):
    return float(quantecon.optimize.brentq(excess_demand, low, high, args=(supply,)).root)


random = np.random.default_rng(0)
P = np.array([[0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0.25, 0.25, 0.5]])
survey = random.lognormal(10, size=(200, 3))
incomes = survey[:, 0].copy()


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


TRAINING = [(forecast, P, 50), (inequality, incomes), (equilibrium, 0.0, 10.0, 1.5)]
REQUESTS = {
    "more states and periods": lambda: forecast(np.kron(P, P), 500),
    "a matrix from JSON": lambda: forecast(P.tolist(), 50),
    "a float32 matrix": lambda: forecast(P.astype("float32"), 50),
    "a matrix in Fortran order": lambda: forecast(np.asfortranarray(P), 50),
    "a read-only matrix": lambda: forecast(read_only(P), 50),
    "a matrix from a frame": lambda: forecast(pd.DataFrame(P).to_numpy(), 50),
    "a cycle, in integers": lambda: forecast([[0, 1, 0], [0, 0, 1], [1, 0, 0]], np.int64(50)),
    "the richer half": lambda: inequality(incomes[incomes > np.median(incomes)]),
    "incomes in whole dollars": lambda: inequality(incomes.astype("int64")),
    "float32 incomes": lambda: inequality(incomes.astype("float32")),
    "a column of a survey": lambda: inequality(survey[:, 1]),
    "a column of a frame": lambda: inequality(pd.DataFrame({"income": incomes})["income"].to_numpy()),
    "int32 incomes from a database": lambda: inequality(incomes.astype("int32")),
    "read-only incomes": lambda: inequality(read_only(incomes)),
    "another bracket": lambda: equilibrium(0.5, 20.0, 0.3),
    "a bracket of integers": lambda: equilibrium(0, 10, 1.5),
    "a bracket from zero": lambda: equilibrium(0, 7.5, 1.5),
    "supply as an integer": lambda: equilibrium(0.0, 10.0, 2),
    "all integers": lambda: equilibrium(0, 10, 2),
    "supply from a float32 array": lambda: equilibrium(0.0, 10.0, np.float32([1.5])[0]),
}

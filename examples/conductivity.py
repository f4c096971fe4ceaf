"""Finds the conductivity of a plate from measured temperatures, by gradient descent."""

import halogrid.torch
import torch

torch.manual_seed(0)
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")

# Finite volumes on a unit square whose rim is held at zero. Face f joins the cells i[f] and j[f].
n = 32
cells = torch.arange(n * n).reshape(n, n)
i = torch.cat([cells[:-1].ravel(), cells[:, :-1].ravel()])
j = torch.cat([cells[1:].ravel(), cells[:, 1:].ravel()])
rim = torch.cat([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
row, col = torch.cat([i, j, i, j, rim]), torch.cat([i, j, j, i, rim])
heaters = (
    cells.reshape(-1, 1) == cells[7::18, 7::18].ravel()
).double()  # four experiments
sensors = cells[1::3, 1::3].ravel()


def temperatures(k: torch.Tensor) -> torch.Tensor:
    """Solves -div(k grad T) = q for each heater, and reads the sensors."""
    face = 2 / (1 / k[i] + 1 / k[j])
    data = torch.cat([face, face, -face, -face, 2 * k[rim]])
    return halogrid.torch.solve((data, (row, col)), heaters)[sensors]


# The truth has a good conductor and a poor one in it. The sensors have 0.5% of noise.
x, y = (cells.ravel() // n + 0.5) / n, (cells.ravel() % n + 0.5) / n
truth = 1.2 * torch.exp(-((x - 0.35) ** 2 + (y - 0.6) ** 2) / 0.03)
truth -= torch.exp(-((x - 0.7) ** 2 + (y - 0.35) ** 2) / 0.02)
measured = temperatures(truth.exp()) * (1 + 0.005 * torch.randn(len(sensors), 4))

log_k = torch.zeros(n * n, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.Adam([log_k], lr=0.05)
for step in range(101):
    optimizer.zero_grad()
    misfit = (temperatures(log_k.exp()) / measured - 1).square().mean()
    roughness = (log_k[i] - log_k[j]).square().mean()
    (misfit + 0.01 * roughness).backward()  # one adjoint solve for each heater
    optimizer.step()
    if step % 20 == 0:
        error = (log_k.detach() - truth).norm() / truth.norm()
        print(
            f"step {step:3}: misfit {misfit.detach().sqrt():.2%}, error in log k {error:.1%}"
        )

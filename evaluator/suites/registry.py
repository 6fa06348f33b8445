from evaluator.suites.base import Suite
from evaluator.suites.gsm8k import Gsm8k

SUITES: dict[str, type[Suite]] = {"gsm8k": Gsm8k}

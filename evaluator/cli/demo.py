from evaluator.cli.run import MetricsPort, Out, Workers, parse_workers, run_and_exit


def demo(out: Out = None, workers: Workers = None, metrics_port: MetricsPort = None) -> None:
    """Compare two small models live, with nothing to set up."""
    from evaluator.demo.job import demo_job
    from evaluator.engine.sitting import Options
    from evaluator.engine.telemetry import TelemetryOptions

    options = Options(parse_workers(workers), True, TelemetryOptions(metrics_port))
    run_and_exit(demo_job(), out, options)

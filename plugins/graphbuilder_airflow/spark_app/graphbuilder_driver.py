"""What spark-submit runs. It has a folder of its own, as Python puts a script's folder first on its path."""

import sys

from graphbuilder_engine.choose import start_spark_for_yarn
from graphbuilder_ops.jobs.orders import serve

if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    finally:
        start_spark_for_yarn()  # the order may have needed no engine

"""What spark-submit runs. It has a folder of its own, as Python puts a script's folder first on its path."""

import sys

from graphbuilder_ops.jobs.orders import serve

if __name__ == "__main__":
    serve(sys.argv[1])

"""The jobs that the command line, Python and Airflow all call. Only these publish."""

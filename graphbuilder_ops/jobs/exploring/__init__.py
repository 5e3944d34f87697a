"""The page of `graphbuilder explore`, which Airflow serves too. Its scripts and style are in page/."""

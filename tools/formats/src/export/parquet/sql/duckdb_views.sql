-- Names the tables for DuckDB. Run it in the folder that holds them.
CREATE OR REPLACE TEMP VIEW processes AS FROM read_parquet('processes/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW losses AS FROM read_parquet('losses/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW threads AS FROM read_parquet('threads/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW devices AS FROM read_parquet('devices/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW scopes AS FROM read_parquet('scopes/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW steps AS FROM read_parquet('steps/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW ops AS FROM read_parquet('ops/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW calls AS FROM read_parquet('calls/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW ranges AS FROM read_parquet('ranges/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW memory AS FROM read_parquet('memory/*/*.parquet', hive_partitioning = true);
CREATE OR REPLACE TEMP VIEW counters AS FROM read_parquet('counters/*/*.parquet', hive_partitioning = true);

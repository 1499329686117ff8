spillway_part(spillway_process job.cpp process.cpp USES spillway_terminal)

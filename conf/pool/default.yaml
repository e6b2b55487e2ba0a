devices: 1                # over all hosts; on a CPU they are virtual
partition: metis          # metis, rows or hash
exchange: auto            # auto, pull, push or p3
cluster: null             # slurm, or auto for any that JAX detects, to fill in the next three
coordinator: null         # HOST:PORT of process 0, when there are several processes
processes: null           # how many there are
process: null             # which one this is, from 0
timeout: 60               # seconds to wait for a process that is absent or silent

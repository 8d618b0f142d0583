# One rank of HPCC. Its parallel tests give their times only in a file, so the first rank adds them up.
hpcc || exit
[ "$OMPI_COMM_WORLD_RANK" = 0 ] || exit 0
awk -F= '/^(HPL|PTRANS|MPI[A-Za-z_]+)_time[0-9]?=/ { sum += $2 } END { print "solved in", sum }' hpccoutf.txt
rm hpccoutf.txt

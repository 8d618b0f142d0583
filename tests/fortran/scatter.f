C     Scatters from each rank in turn. The other ranks pass nonsense
C     for the arguments that only the root's call reads.
      PROGRAM SCATTER
      USE MPI
      IMPLICIT NONE
      INTEGER RANK, RANKS, ROOT, N, I, SCOUNT, STYPE, IERR
      DOUBLE PRECISION, ALLOCATABLE :: WHOLE(:), PART(:)
      CALL MPI_INIT(IERR)
      CALL MPI_COMM_RANK(MPI_COMM_WORLD, RANK, IERR)
      CALL MPI_COMM_SIZE(MPI_COMM_WORLD, RANKS, IERR)
      DO 20 N = 3, 5003, 5000
         DO 10 ROOT = 0, RANKS - 1
            IF (RANK .EQ. ROOT) THEN
               WHOLE = [(ROOT + 10D0 * I, I = 1, N * RANKS)]
               SCOUNT = N
               STYPE = MPI_DOUBLE_PRECISION
            ELSE
               WHOLE = [-1D0]
               SCOUNT = 1 - 2 * MOD(RANK, 2)
               STYPE = MERGE(MPI_BYTE, MPI_DATATYPE_NULL, RANK .LT. 3)
            END IF
            PART = [(0D0, I = 1, N)]
            CALL MPI_SCATTER(WHOLE, SCOUNT, STYPE,
     &           PART, N, MPI_DOUBLE_PRECISION,
     &           ROOT, MPI_COMM_WORLD, IERR)
            IF (ANY(NINT(PART) .NE.
     &           [(ROOT + 10 * (RANK * N + I), I = 1, N)]))
     &           ERROR STOP 'wrong data'
   10    CONTINUE
   20 CONTINUE
      CALL MPI_FINALIZE(IERR)
      IF (RANK .EQ. 0) PRINT '(A)', 'ok'
      END

! mpif.h, on 2 or more ranks. This file is valid in fixed and free form.
      program include_file
      implicit none
      include 'mpif.h'
      integer ierr, rank
      double precision start
      call MPI_INIT(ierr)
      start = MPI_WTIME()
      call PMPI_COMM_RANK(MPI_COMM_WORLD, rank, ierr)
      call messages(rank)
      call collectives(rank)
      call removed_functions()
      call old_attributes()
      call strings()
      call check(MPI_WTIME() .gt. start, 'time passes')
      call MPI_FINALIZE(ierr)
      if (rank .eq. 0) print '(a)', 'ok'
      end

      subroutine check(holds, what)
      logical holds
      character*(*) what
      if (.not. holds) error stop what
      end

      subroutine messages(rank)
      implicit none
      include 'mpif.h'
      integer rank, ierr, comm, t, n, at, from, sent, got, me
      integer reqs(3), done(3), status(MPI_STATUS_SIZE)
      integer both(MPI_STATUS_SIZE, 3)
      volatile got
      comm = MPI_COMM_SELF
      t = MPI_INTEGER
      from = MPI_ANY_SOURCE
      sent = 10 + rank
      reqs = MPI_REQUEST_NULL
      call MPI_IRECV(got, 1, t, from, MPI_ANY_TAG, comm, reqs(2), ierr)
      call MPI_SEND(sent, 1, t, 0, 7, comm, ierr)
      call MPI_WAITANY(3, reqs, at, status, ierr)
      call check(at .eq. 2 .and. got .eq. sent, 'indices start at 1')
      call check(all(reqs .eq. MPI_REQUEST_NULL), 'it is freed')
      call check(status(MPI_SOURCE) .eq. 0, 'source')
      call check(status(MPI_TAG) .eq. 7, 'tag')
      call MPI_GET_COUNT(status, t, n, ierr)
      call check(n .eq. 1, 'count')
      call MPI_WAITANY(3, reqs, at, MPI_STATUS_IGNORE, ierr)
      call check(at .eq. MPI_UNDEFINED, 'undefined stays so')
      call check(all(MPI_STATUS_IGNORE .eq. 0), 'nothing is stored')

      me = 0
      call MPI_IRECV(got, 1, t, me, 8, comm, reqs(3), ierr)
      call MPI_SEND(sent, 1, t, me, 8, comm, ierr)
      call MPI_WAITSOME(3, reqs, n, done, both, ierr)
      call check(n .eq. 1 .and. done(1) .eq. 3, 'some')
      call check(both(MPI_TAG, 1) .eq. 8, 'its status')
      call MPI_WAITALL(3, reqs, MPI_STATUSES_IGNORE, ierr)
      call check(all(MPI_STATUSES_IGNORE .eq. 0), 'none is stored')
      end

      subroutine larger(in, inout, n, datatype)
      implicit none
      include 'mpif.h'
      integer n, datatype, in(n), inout(n)
      call check(datatype .eq. MPI_INTEGER, 'the operation''s type')
      inout = max(in, inout)
      end

      subroutine collectives(rank)
      implicit none
      include 'mpif.h'
      integer rank, ranks, ierr, op, x, comm, t, placed
      integer(MPI_ADDRESS_KIND) place(1)
      external larger
      volatile x
      comm = MPI_COMM_WORLD
      t = MPI_INTEGER
      call MPI_COMM_SIZE(comm, ranks, ierr)
      call MPI_OP_CREATE(larger, .true., op, ierr)
      x = rank
      call MPI_ALLREDUCE(MPI_IN_PLACE, x, 1, t, op, comm, ierr)
      call check(x .eq. ranks - 1, 'in place')
      call MPI_OP_FREE(op, ierr)
      call check(op .eq. MPI_OP_NULL, 'the null operation')

      x = 100 + rank
      call MPI_GET_ADDRESS(x, place, ierr)
      call MPI_TYPE_CREATE_STRUCT(1, [1], place, [t], placed, ierr)
      call MPI_TYPE_COMMIT(placed, ierr)
      call MPI_BCAST(MPI_BOTTOM, 1, placed, 1, comm, ierr)
      call check(x .eq. 101, 'from the bottom')
      end

      subroutine removed_functions()
      implicit none
      include 'mpif.h'
      integer ierr, t, made, lb, ub, extent
      t = MPI_INTEGER
      call MPI_TYPE_STRUCT(2, [1, 2], [8, 20], [t, t], made, ierr)
      call MPI_TYPE_LB(made, lb, ierr)
      call MPI_TYPE_UB(made, ub, ierr)
      call check(lb .eq. 8 .and. ub .eq. 28, 'bounds')
      call MPI_TYPE_STRUCT(2, [1, 1], [0, 40], [t, MPI_UB], made, ierr)
      call MPI_TYPE_EXTENT(made, extent, ierr)
      call check(extent .eq. 40, 'a marker')
      call MPI_TYPE_HVECTOR(3, 1, 12, t, made, ierr)
      call MPI_TYPE_EXTENT(made, extent, ierr)
      call check(extent .eq. 28, 'extent')
      end

      subroutine add_state(old, key, state, value, copy, keep, ierr)
      integer old, key, state, value, copy, ierr
      logical keep
      copy = value + state
      keep = .true.
      ierr = 0
      end

      subroutine old_attributes()
      implicit none
      include 'mpif.h'
      integer ierr, key, comm, value
      logical found
      external add_state
      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_HOST, value, found, ierr)
      call check(found .and. value .eq. MPI_PROC_NULL, 'no host')
      call MPI_KEYVAL_CREATE(add_state,MPI_NULL_DELETE_FN,key,-5,ierr)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, 2, ierr)
      call MPI_COMM_DUP(MPI_COMM_WORLD, comm, ierr)
      call MPI_ATTR_GET(comm, key, value, found, ierr)
      call check(found .and. value .eq. -3, 'the copy')
      call MPI_COMM_FREE(comm, ierr)
      end

      subroutine strings()
      implicit none
      include 'mpif.h'
      integer ierr, n
      character*(MPI_MAX_OBJECT_NAME) name
      name = repeat('x', len(name))
      call MPI_COMM_GET_NAME(MPI_COMM_WORLD, name, n, ierr)
      call check(name .eq. 'MPI_COMM_WORLD' .and. n .eq. 14, 'padded')
      end

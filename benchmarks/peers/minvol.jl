# MinimumVolumeEllipsoids.jl, for D only, with the same arguments and output as rex.R.
using LinearAlgebra
import MinimumVolumeEllipsoids: _minvol

BLAS.set_num_threads(1)  # which is its fastest on small problems
points = reshape(collect(reinterpret(Float64, read(ARGS[1]))), parse(Int, ARGS[2]), :)
solve(points) = _minvol(points, 1e-6, 0, typemax(Int))[1]
println(@elapsed solve([sin(i * j^2) for i in 1:4, j in 1:200]))
flush(stdout)
for _ in eachline(stdin)
    seconds = @elapsed weights = solve(points)
    write(ARGS[5], weights)
    println(seconds)
    flush(stdout)
end

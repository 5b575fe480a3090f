//! Commands that jobs often call. A script that lacks one of these has not merely misspelt a word.

const WELL_KNOWN: &str = "\
    python python2 python3 pip pip3 uv poetry ipython jupyter torchrun deepspeed accelerate wandb tensorboard \
    R Rscript julia matlab octave java node perl ruby lua stata gnuplot \
    gcc g++ cc c++ gfortran clang clang++ flang icc icpc icx icpx ifort ifx nvc nvc++ nvfortran nvcc hipcc rustc cargo go \
    make cmake ninja meson autoconf automake autoreconf libtool pkg-config m4 bison flex git svn spack eb ldconfig \
    mpirun mpiexec mpicc mpicxx mpic++ mpif77 mpif90 mpifort mpiicc mpiifort srun sbatch qsub bsub aprun \
    singularity apptainer docker podman parallel snakemake nextflow ffmpeg wget curl unzip rsync bc \
    gmx gmx_mpi lmp lmp_mpi namd2 namd3 vasp_std pw.x cp2k.psmp g09 g16 orca sander pmemd blockMesh simpleFoam \
    samtools bcftools bedtools bwa bowtie2 STAR blastn blastp fastqc gatk minimap2 h5dump h5cc nc-config nf-config ncdump cdo";

pub fn is_well_known_command(name: &str) -> bool {
    WELL_KNOWN.split(' ').any(|known| known == name)
}

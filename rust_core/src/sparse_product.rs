//! A matrix product that passes over the zeros of its left factor.
//!
//! Half of what a new `ReLU` layer gives is zero, and more once it has learnt. So is the same part of
//! its gradient. BLAS multiplies all of those, and libraries for sparse matrices need far more zeros
//! to gain anything.

use std::arch::x86_64::{
    __m256, _CMP_NEQ_UQ, _mm256_cmp_ps, _mm256_fmadd_ps, _mm256_movemask_ps,
    _mm256_permute2f128_ps, _mm256_set1_ps, _mm256_setzero_ps, _mm256_shuffle_ps,
    _mm256_unpackhi_ps, _mm256_unpacklo_ps,
};
use std::cell::RefCell;

use bytemuck::{Zeroable, cast_mut, cast_ref, cast_slice, pod_read_unaligned};

/// A tile's row fills half of the registers, and a tile half of the first cache.
const SIDE: usize = 64;
const LANES: usize = 8;
/// The tiles along the shared axis that are worked on together, which then stay in the second cache.
const DEPTH: usize = 4;

type Row = [__m256; SIDE / LANES];
type Tile = [Row; SIDE];

thread_local!(static TILES: RefCell<Vec<Tile>> = const { RefCell::new(Vec::new()) });

#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    /// Whether `values` has one column after another.
    pub is_transposed: bool,
}

/// What is done to the product.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    /// Is added to each row.
    pub bias: Option<&'a [f32]>,
    pub relu: bool,
}

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
}

/// Writes the rows of the product to `out`. The processor must be one that `is_supported`.
#[expect(unsafe_code)]
pub fn multiply(left: Matrix, right: Matrix, finish: Finish, out: &mut [f32]) {
    assert!(is_supported());
    assert!(left.columns == right.rows && left.columns > 0);
    assert_eq!(out.len(), left.rows * right.columns);
    TILES.with_borrow_mut(|tiles| {
        let needed = 1 + DEPTH + DEPTH * right.columns.div_ceil(SIDE);
        if tiles.len() < needed {
            tiles.resize(needed, Tile::zeroed());
        }
        // SAFETY: the processor has the instructions.
        unsafe { multiply_in_tiles(left, right, finish, out, tiles) }
    });
}

#[target_feature(enable = "avx2,fma,bmi1")]
fn multiply_in_tiles(
    left: Matrix,
    right: Matrix,
    finish: Finish,
    out: &mut [f32],
    tiles: &mut [Tile],
) {
    let (sums, tiles) = tiles.split_first_mut().expect("there is room");
    let (lefts, rights) = tiles.split_at_mut(DEPTH);
    let (mut nonzeros, width) = ([[0; SIDE]; DEPTH], right.columns);
    for first in (0..left.columns).step_by(DEPTH * SIDE) {
        let depth = (left.columns - first).div_ceil(SIDE).min(DEPTH);
        let is_last = first + DEPTH * SIDE >= left.columns;
        for (column, panel) in (0..width).step_by(SIDE).zip(rights.chunks_mut(DEPTH)) {
            for (level, tile) in panel[..depth].iter_mut().enumerate() {
                load(right, first + level * SIDE, column, tile);
            }
        }
        for (block, out) in out.chunks_mut(SIDE * width).enumerate() {
            for level in 0..depth {
                load(left, block * SIDE, first + level * SIDE, &mut lefts[level]);
                for (bits, row) in nonzeros[level].iter_mut().zip(&lefts[level]) {
                    *bits = nonzeros_of(row);
                }
            }
            for (column, panel) in (0..width).step_by(SIDE).zip(rights.chunks(DEPTH)) {
                let columns = column..width.min(column + SIDE);
                for (sum, row) in sums.iter_mut().zip(out.chunks(width)) {
                    let so_far = if first > 0 { Some(row) } else { finish.bias };
                    fill(sum, so_far.map_or(&[], |row| &row[columns.clone()]));
                }
                for level in 0..depth {
                    add_product(sums, &lefts[level], &nonzeros[level], &panel[level]);
                }
                for (sum, row) in sums.iter().zip(out.chunks_mut(width)) {
                    let least = if is_last && finish.relu {
                        0.0
                    } else {
                        f32::NEG_INFINITY
                    };
                    for (to, &from) in row[columns.clone()].iter_mut().zip(numbers(sum)) {
                        // Unlike `max`, this keeps a NaN, which must show.
                        *to = if from < least { least } else { from };
                    }
                }
            }
        }
    }
}

#[target_feature(enable = "avx2,fma,bmi1")]
fn add_product(sums: &mut Tile, left: &Tile, nonzeros: &[u64; SIDE], right: &Tile) {
    for ((sum, factors), &bits) in sums.iter_mut().zip(left).zip(nonzeros) {
        let (mut registers, mut bits) = (*sum, bits);
        while bits != 0 {
            let index = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            let factor = _mm256_set1_ps(numbers(factors)[index]);
            for (register, &part) in registers.iter_mut().zip(&right[index]) {
                *register = _mm256_fmadd_ps(factor, part, *register);
            }
        }
        *sum = registers;
    }
}

/// A bit for each number that is not zero.
#[target_feature(enable = "avx2")]
fn nonzeros_of(row: &Row) -> u64 {
    let mut bits = 0;
    for (index, &part) in row.iter().enumerate() {
        let flags = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(part, _mm256_setzero_ps()));
        bits |= u64::from(flags.cast_unsigned()) << (LANES * index);
    }
    bits
}

/// Copies the part of `matrix` that begins at this place, with zeros for whatever is past its edges.
#[target_feature(enable = "avx2")]
fn load(matrix: Matrix, row: usize, column: usize, tile: &mut Tile) {
    let (line, place, length) = if matrix.is_transposed {
        (column, row, matrix.rows)
    } else {
        (row, column, matrix.columns)
    };
    let mut lines = matrix.values[line * length..].chunks_exact(length);
    for row in &mut *tile {
        let line = lines.next().map_or(&[][..], |line| &line[place..]);
        fill(row, &line[..line.len().min(SIDE)]);
    }
    if matrix.is_transposed {
        transpose(tile);
    }
}

#[target_feature(enable = "avx2")]
fn fill(row: &mut Row, values: &[f32]) {
    if values.len() == SIDE {
        *row = pod_read_unaligned(cast_slice(values));
    } else {
        *row = [_mm256_setzero_ps(); SIDE / LANES];
        cast_mut::<_, [f32; SIDE]>(row)[..values.len()].copy_from_slice(values);
    }
}

#[target_feature(enable = "avx2")]
fn transpose(tile: &mut Tile) {
    for down in 0..SIDE / LANES {
        for across in down..SIDE / LANES {
            let square = |down: usize, across: usize| {
                transposed(std::array::from_fn(|row| tile[down * LANES + row][across]))
            };
            let (upper, lower) = (square(down, across), square(across, down));
            for row in 0..LANES {
                tile[across * LANES + row][down] = upper[row];
                tile[down * LANES + row][across] = lower[row];
            }
        }
    }
}

/// Interleaves single numbers, then pairs, and then fours.
#[target_feature(enable = "avx2")]
fn transposed(rows: [__m256; LANES]) -> [__m256; LANES] {
    let (mut pairs, mut fours, mut columns) = (rows, rows, rows);
    for at in [0, 2, 4, 6] {
        pairs[at] = _mm256_unpacklo_ps(rows[at], rows[at + 1]);
        pairs[at + 1] = _mm256_unpackhi_ps(rows[at], rows[at + 1]);
    }
    for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
        fours[to] = _mm256_shuffle_ps::<0x44>(pairs[from], pairs[from + 2]);
        fours[to + 1] = _mm256_shuffle_ps::<0xee>(pairs[from], pairs[from + 2]);
    }
    for at in 0..4 {
        columns[at] = _mm256_permute2f128_ps::<0x20>(fours[at], fours[at + 4]);
        columns[at + 4] = _mm256_permute2f128_ps::<0x31>(fours[at], fours[at + 4]);
    }
    columns
}

fn numbers(row: &Row) -> &[f32; SIDE] {
    cast_ref(row)
}

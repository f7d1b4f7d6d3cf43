//! Integer products against f64, with every instruction set that the processor has.

use super::*;

/// They fill no word, tile, panel or block evenly; the last is split over threads.
const SIZES: [[i64; 3]; 5] = [[1, 1, 1], [3, 17, 5], [7, 70, 131], [70, 33, 1101], [330, 200, 600]];

/// Rows whose sizes differ by up to 10^6.
fn uneven(rows: i64, columns: i64, phase: f64) -> Tensor {
    let ramp = |count| Tensor::arange(count, (Kind::Double, Device::Cpu));
    let waves = (ramp(rows * columns).square() * 0.37 + phase).sin().view([rows, columns]);
    (waves * (ramp(rows).cos() * 7.0).exp().unsqueeze(1)).to_kind(Kind::Float)
}

/// The largest error of `a · bᵀ`, relative to the lengths of the two lines.
fn error(found: &Tensor, a: &Tensor, b: &Tensor) -> f64 {
    let [a, b] = [a, b].map(|x| x.to_kind(Kind::Double));
    let lengths = a.norm_scalaropt_dim(2, [1], true) * b.norm_scalaropt_dim(2, [1], false);
    ((found - a.mm(&b.tr())) / lengths).abs().max().double_value(&[])
}

/// What `case` gives, which is the same with any instructions and on a pool's thread.
fn agreed(case: impl Fn(Instructions) -> Tensor + Sync) -> Tensor {
    let expected = case(Instructions::Portable);
    for instructions in Instructions::available() {
        assert!(rayon::scope(|_| case(instructions)).equal(&expected), "{instructions:?}");
    }
    expected
}

#[test]
fn halves_in_every_orientation() {
    for [rows, columns, depth] in SIZES {
        let factors = || [uneven(rows, depth, 1.0), uneven(columns, depth, 2.0)];
        for across in [[false, false], [false, true], [true, false], [true, true]] {
            let found = agreed(|instructions| {
                let (factors, mut y) = (factors(), output(rows as usize, columns as usize));
                let turned = factors.each_ref().map(|x| x.tr().contiguous());
                let factor = |at: usize| match across[at] {
                    true => Factor::Columns(Rows::of(&turned[at])),
                    false => Factor::Rows(Rows::of(&factors[at])),
                };
                multiply_with(instructions, [0, 1].map(factor), Onto::Zero, &mut y, None);
                y
            });
            let error = error(&found, &factors()[0], &factors()[1]);
            assert!(error < 1e-4, "{rows} × {columns} × {depth}, {across:?}: {error}");
        }
    }
}

#[test]
fn bytes() {
    for [rows, columns, depth] in SIZES {
        let factors = || [uneven(rows, depth, 1.0), uneven(columns, depth, 2.0)];
        let found = agreed(|instructions| {
            let [x, weight] = factors();
            Quantised::new(&weight).linear_with(instructions, &x, &weight.select(1, 0).zeros_like().contiguous())
        });
        let error = error(&found, &factors()[0], &factors()[1]);
        assert!(error < 1e-2, "{rows} × {columns} × {depth}: {error}");
    }
}

#[test]
fn the_largest_sums_do_not_overflow() {
    let lines = || {
        let ones = Tensor::ones([1, 4 * DEPTH as i64], (Kind::Float, Device::Cpu));
        Tensor::cat(&[&ones, &-&ones, &ones.tril(0), &-ones.tril(1)], 0)
    };
    let halves = agreed(|instructions| {
        let (lines, mut y) = (lines(), output(4, 4));
        multiply_with(instructions, [Factor::Rows(Rows::of(&lines)); 2], Onto::Zero, &mut y, None);
        y
    });
    let bias = || Tensor::zeros([4], (Kind::Float, Device::Cpu));
    let bytes = agreed(|instructions| Quantised::new(&lines()).linear_with(instructions, &lines(), &bias()));
    assert!(error(&halves, &lines(), &lines()) < 1e-3 && error(&bytes, &lines(), &lines()) < 1e-2);
}

#[test]
fn what_is_not_finite_stays_so_and_zero_stays_zero() {
    for value in [f64::NAN, f64::INFINITY] {
        let (x, weight) = (uneven(3, 40, 1.0), uneven(5, 40, 2.0));
        let _ = (x.get(0).get(7).fill_(value), x.get(1).zero_());
        let (turned, [mut by_rows, mut by_columns]) = (x.tr().contiguous(), [(); 2].map(|()| output(3, 5)));
        multiply(Factor::Rows(Rows::of(&x)), Factor::Rows(Rows::of(&weight)), Onto::Zero, &mut by_rows, None);
        multiply(
            Factor::Columns(Rows::of(&turned)),
            Factor::Rows(Rows::of(&weight)),
            Onto::Zero,
            &mut by_columns,
            None,
        );
        for y in [Quantised::new(&weight).linear(&x, &by_rows.get(0).zeros_like()), by_rows, by_columns] {
            assert_eq!(Vec::<i64>::try_from(y.isfinite().sum_dim_intlist(1, false, None)).unwrap(), [0, 5, 5]);
            assert_eq!(y.get(1).abs().sum(None).double_value(&[]), 0.0);
        }
    }
}

//! Quadrature rules and Lagrange bases on [0, 1], from arithmetic that rounds alike on every host.

/// The Jacobi polynomial with weight (1 - x)^a (1 + x)^b on [-1, 1].
fn jacobi(degree: usize, a: f64, b: f64, x: f64) -> f64 {
    let (mut previous, mut current) = (1.0, (a - b + (a + b + 2.0) * x) / 2.0);
    for n in (2..=degree).map(|n| n as f64) {
        let s = 2.0 * n + a + b;
        let next = (s - 1.0) * (s * (s - 2.0) * x + a * a - b * b) * current
            - 2.0 * (n + a - 1.0) * (n + b - 1.0) * s * previous;
        (previous, current) = (current, next / (2.0 * n * (n + a + b) * (s - 2.0)));
    }
    if degree == 0 { 1.0 } else { current }
}

fn jacobi_derivative(degree: usize, a: f64, b: f64, x: f64) -> f64 {
    (degree as f64 + a + b + 1.0) / 2.0 * jacobi(degree - 1, a + 1.0, b + 1.0, x)
}

/// By Newton's method, with the roots found so far divided out.
fn jacobi_roots(degree: usize, a: f64, b: f64) -> Vec<f64> {
    let mut roots: Vec<f64> = Vec::new();
    for _ in 0..degree {
        let mut x = -1.0;
        for _ in 0..50 {
            let value = jacobi(degree, a, b, x);
            let found: f64 = roots.iter().map(|root| 1.0 / (x - root)).sum();
            x -= value / (jacobi_derivative(degree, a, b, x) - value * found);
        }
        roots.push(x);
    }
    roots
}

/// The points and weights of the Gauss rule for ∫ f(t) (1 - t)^power dt.
pub fn gauss(points: usize, power: u32) -> Vec<(f64, f64)> {
    let rule = jacobi_roots(points, power.into(), 0.0)
        .into_iter()
        .map(|x| {
            let derivative = jacobi_derivative(points, power.into(), 0.0, x);
            (
                (1.0 + x) / 2.0,
                1.0 / ((1.0 - x * x) * derivative * derivative),
            )
        });
    rule.collect()
}

/// The Gauss-Lobatto points, which are the nodes of tensor elements.
pub fn nodes(order: usize) -> Vec<f64> {
    let inner = jacobi_roots(order - 1, 1.0, 1.0)
        .into_iter()
        .map(|x| (1.0 + x) / 2.0);
    [0.0].into_iter().chain(inner).chain([1.0]).collect()
}

/// The value and derivative at `t` of each Lagrange polynomial on `nodes`.
pub fn lagrange(nodes: &[f64], t: f64) -> Vec<[f64; 2]> {
    let polynomial = |&own: &f64| {
        nodes.iter().filter(|&&other| other != own).fold(
            [1.0, 0.0],
            |[value, derivative], other| {
                [
                    value * (t - other) / (own - other),
                    (derivative * (t - other) + value) / (own - other),
                ]
            },
        )
    };
    nodes.iter().map(polynomial).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn gauss_rules_are_exact_to_their_degree() {
        for points in 1..=10 {
            for power in 0..=2 {
                let degree = 2 * points as i32 - 1;
                let sum: f64 = super::gauss(points, power)
                    .iter()
                    .map(|(t, weight)| weight * (1.0 - t).powi(degree))
                    .sum();
                assert!((sum * f64::from(degree + power as i32 + 1) - 1.0).abs() < 1e-13);
            }
        }
    }
}

//! Robust linear regression: consensus initialization, then iteratively reweighted least squares.

use super::subsample_evenly;

/// Maximum number of observations that initial lines are drawn through.
const MAX_ANCHOR_COUNT: usize = 40;
/// Number of initial lines with a free intercept, each through an anchor and a random observation.
const TRIAL_COUNT: usize = 3 * MAX_ANCHOR_COUNT;
/// Maximum number of observations that an initial line is scored on.
const MAX_CONSENSUS_SIZE: usize = 200;
const ITERATION_COUNT: usize = 6;
/// Maximum residual of an inlier, as a multiple of its tolerance.
const INLIER_THRESHOLD: f64 = 2.5;
/// Makes the fit deterministic.
const RANDOM_SEED: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub x: f64,
    pub y: f64,
    /// The scale of the residual in `y`. Larger residuals are down-weighted.
    pub tolerance: f64,
}

/// `y = slope * x + intercept`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Line {
    pub slope: f64,
    pub intercept: f64,
    /// `None` if the inliers leave no degree of freedom.
    pub standard_errors: Option<StandardErrors>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StandardErrors {
    pub slope: f64,
    pub intercept: f64,
}

/// The constraint on a line's intercept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intercept {
    Zero,
    Free,
}

impl Line {
    /// Fits a line to the majority of `points`. Returns `None` if they determine no finite slope.
    pub fn fit(points: &[Observation], intercept: Intercept) -> Option<Self> {
        let mut line = Self::find_consensus(points, intercept)?;
        for _ in 0..ITERATION_COUNT {
            line = line.refit_weighted(points, intercept).unwrap_or(line);
        }
        Some(Self { standard_errors: line.compute_standard_errors(points, intercept), ..line })
    }

    pub fn is_inlier(&self, point: &Observation) -> bool {
        self.residual(point).abs() <= INLIER_THRESHOLD * point.tolerance
    }

    fn residual(&self, point: &Observation) -> f64 {
        point.y - self.slope * point.x - self.intercept
    }

    fn cauchy_weight(&self, point: &Observation) -> f64 {
        1.0 / (1.0 + (self.residual(point) / point.tolerance).powi(2))
    }

    /// Draws lines through the observations, as RANSAC does, and returns the best supported one.
    fn find_consensus(points: &[Observation], intercept: Intercept) -> Option<Self> {
        let test_points: Vec<_> = subsample_evenly(points, MAX_CONSENSUS_SIZE).collect();
        let anchors: Vec<_> = subsample_evenly(points, MAX_ANCHOR_COUNT).collect();
        let trial_count = match intercept {
            Intercept::Zero => anchors.len(),
            Intercept::Free => TRIAL_COUNT,
        };
        let mut random = fastrand::Rng::with_seed(RANDOM_SEED);
        let draw_line = |anchor: &Observation| {
            let other = match intercept {
                Intercept::Zero => Observation { x: 0.0, y: 0.0, ..*anchor },
                Intercept::Free => points[random.usize(..points.len())],
            };
            let slope = (anchor.y - other.y) / (anchor.x - other.x);
            Self { slope, intercept: other.y - slope * other.x, standard_errors: None }
        };
        let lines = anchors.into_iter().cycle().take(trial_count).map(draw_line);
        super::find_max_by_score(lines.filter(|line| line.slope.is_finite()), |line| {
            Some(test_points.iter().map(|point| line.cauchy_weight(point)).sum())
        })
    }

    /// One step of weighted least squares, with Geman–McClure weights from this line's residuals.
    fn refit_weighted(&self, points: &[Observation], intercept: Intercept) -> Option<Self> {
        let mut sums = WeightedSums::default();
        for point in points {
            let weight = self.cauchy_weight(point).powi(2) / point.tolerance.powi(2);
            sums.weight += weight;
            sums.x += weight * point.x;
            sums.y += weight * point.y;
            sums.xx += weight * (point.x * point.x);
            sums.xy += weight * (point.x * point.y);
        }
        let [mean_x, mean_y] = match intercept {
            Intercept::Zero => [0.0; 2],
            Intercept::Free => [sums.x / sums.weight, sums.y / sums.weight],
        };
        let slope = (sums.xy - mean_x * sums.y) / (sums.xx - mean_x * sums.x);
        let line = Self { slope, intercept: mean_y - slope * mean_x, standard_errors: None };
        slope.is_finite().then_some(line)
    }

    /// The ordinary least squares standard errors, over the inliers.
    fn compute_standard_errors(
        &self,
        points: &[Observation],
        intercept: Intercept,
    ) -> Option<StandardErrors> {
        let inliers: Vec<_> = points.iter().filter(|point| self.is_inlier(point)).collect();
        let count = inliers.len() as f64;
        let (parameter_count, mean_x) = match intercept {
            Intercept::Zero => (1.0, 0.0),
            Intercept::Free => (2.0, inliers.iter().map(|point| point.x).sum::<f64>() / count),
        };
        let degrees_of_freedom = count - parameter_count;
        if degrees_of_freedom < 1.0 {
            return None;
        }
        let squared_residuals: f64 = inliers.iter().map(|point| self.residual(point).powi(2)).sum();
        let variance = squared_residuals / degrees_of_freedom;
        let sum_of_squares: f64 = inliers.iter().map(|point| (point.x - mean_x).powi(2)).sum();
        let intercept_variance = match intercept {
            Intercept::Zero => 0.0,
            Intercept::Free => variance * (1.0 / count + mean_x * mean_x / sum_of_squares),
        };
        let errors = StandardErrors {
            slope: (variance / sum_of_squares).sqrt(),
            intercept: intercept_variance.sqrt(),
        };
        (errors.slope.is_finite() && errors.intercept.is_finite()).then_some(errors)
    }
}

#[derive(Default)]
struct WeightedSums {
    weight: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_points(count: u32, compute_y: impl Fn(f64) -> f64) -> Vec<Observation> {
        let create_point = |x| Observation { x, y: compute_y(x), tolerance: 1.0 };
        (1..=count).map(f64::from).map(create_point).collect()
    }

    #[test]
    fn outliers_do_not_move_the_line() {
        let points = create_points(30, |x| if x % 5.0 == 0.0 { 900.0 } else { 2.0 * x + 7.0 });
        let line = Line::fit(&points, Intercept::Free).unwrap();
        assert!((line.slope - 2.0).abs() < 1e-6, "slope {}", line.slope);
        assert!((line.intercept - 7.0).abs() < 1e-6, "intercept {}", line.intercept);
    }

    #[test]
    fn one_point_determines_a_slope_without_standard_errors() {
        let line = Line::fit(&create_points(1, |x| 3.0 * x), Intercept::Zero);
        assert_eq!(line, Some(Line { slope: 3.0, intercept: 0.0, standard_errors: None }));
    }

    #[test]
    fn one_point_does_not_determine_an_intercept() {
        assert_eq!(Line::fit(&create_points(1, |x| x), Intercept::Free), None);
    }
}

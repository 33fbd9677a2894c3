//! A mapping as per-axis affine coefficients, for generated code and calibration.

use super::{Mapping, Point, Vector};

/// One screenshot axis as `scale * predicted[source] + shift`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    /// Index of the predicted coordinate that this axis depends on: 0 or 1.
    pub source_axis: usize,
    /// Pixels per predicted unit. A rotation can make it negative.
    pub scale: f64,
    /// The pixel coordinate of a predicted 0.
    pub offset: f64,
}

impl Mapping {
    /// Returns the coefficients of the screenshot's x and y axes.
    pub fn affine(&self) -> [Affine; 2] {
        let shift = self.image_from_model(Point::origin()).to_array();
        let basis = [Vector::new(1.0, 0.0), Vector::new(0.0, 1.0)];
        let columns = basis.map(|vector| self.image_from_delta(vector).to_array());
        [0, 1].map(|axis| {
            let source = usize::from(columns[1][axis].abs() > columns[0][axis].abs());
            Affine { source_axis: source, scale: columns[source][axis], offset: shift[axis] }
        })
    }
}

//! The Soccar arena as planes that are joined by arcs, with sizes measured from the collision meshes.
//!
//! It is the same in all four quarters, so the functions below see only positive x and y.

use std::f64::consts::FRAC_1_SQRT_2;

use glam::{DVec2, DVec3};

const SIDE: f64 = 4096.0;
pub const BACK: f64 = 5120.0;
/// The corner walls are where `x + y` is this.
const CORNER: f64 = 8064.0;
const CEILING: f64 = 2048.0;

const CORNER_RADIUS: f64 = 850.0;
const CEILING_RADIUS: f64 = 512.0;
/// The radius of the ramp at the foot of the side and corner walls.
const SIDE_RAMP: f64 = 256.0;
/// The back wall's ramp narrows from this radius at `FULL_RAMP_X` to `POST_RAMP` at the post.
const BACK_RAMP: f64 = 160.0;
const POST_RAMP: f64 = 90.0;
const FULL_RAMP_X: f64 = 1280.0;

/// The edge of a goal's mouth is rounded, about axes at `POST` and `CROSSBAR`.
const FRAME_RADIUS: f64 = 10.0;
const POST: f64 = 896.0 + FRAME_RADIUS;
const CROSSBAR: f64 = 640.0 + FRAME_RADIUS;

// Seen from above, the walls lie `CORNER_RADIUS` outside an octagon of these sizes.
const INNER_X: f64 = SIDE - CORNER_RADIUS;
const INNER_Y: f64 = BACK - CORNER_RADIUS;
const INNER_CORNER: f64 = CORNER - CORNER_RADIUS / FRAC_1_SQRT_2;

#[derive(Clone, Copy, Debug)]
pub struct Surface {
    /// Negative outside the arena.
    pub distance: f64,
    pub normal: DVec3,
}

impl Surface {
    fn new(distance: f64, normal: impl Into<DVec3>) -> Self {
        Self {
            distance,
            normal: normal.into(),
        }
    }
}

pub fn nearest_surface(position: DVec3) -> Surface {
    let (x, y, z) = (position.x.abs(), position.y.abs(), position.z);
    let Surface { distance, normal } = if y > INNER_Y && x < POST && z < CROSSBAR {
        goal_frame(x, y, z)
    } else {
        walls_and_ceiling(x, y, z)
    };
    if z <= distance {
        return Surface::new(z, DVec3::Z);
    }
    let inward = |normal: f64, place: f64| if place > 0.0 { -normal } else { normal };
    let (x, y) = (inward(normal.x, position.x), inward(normal.y, position.y));
    Surface::new(distance, (x, y, normal.z))
}

/// The normal's x and y point outwards, as in `walls_and_ceiling`.
fn goal_frame(x: f64, y: f64, z: f64) -> Surface {
    let (depth, to_post, to_crossbar) =
        ((BACK + FRAME_RADIUS - y).max(0.0), POST - x, CROSSBAR - z);
    let gap = to_post.min(to_crossbar);
    let length = DVec2::new(depth, gap).length();
    let normal = if to_post < to_crossbar {
        (gap / length, depth / length, 0.0)
    } else {
        (0.0, depth / length, -gap / length)
    };
    Surface::new(length - FRAME_RADIUS, normal)
}

fn walls_and_ceiling(x: f64, y: f64, z: f64) -> Surface {
    let inner_x = ((x - y + INNER_CORNER) * 0.5).clamp(INNER_CORNER - INNER_Y, INNER_X);
    let offset = DVec2::new(x - inner_x, y - (INNER_CORNER - inner_x));
    let (wall, outward) = if offset.x > 0.0 && offset.y > 0.0 {
        let length = offset.length();
        (CORNER_RADIUS - length, offset / length)
    } else if SIDE - x < BACK - y {
        (SIDE - x, DVec2::X)
    } else {
        (BACK - y, DVec2::Y)
    };
    let (radius, height, up) = if z > CEILING / 2.0 {
        (CEILING_RADIUS, CEILING - z, -1.0)
    } else if outward.x > 0.0 {
        let share = (outward.x / FRAC_1_SQRT_2).min(1.0);
        (BACK_RAMP + (SIDE_RAMP - BACK_RAMP) * share, z, 1.0)
    } else {
        let share = ((x - POST) / (FULL_RAMP_X - POST)).clamp(0.0, 1.0);
        (POST_RAMP + (BACK_RAMP - POST_RAMP) * share, z, 1.0)
    };
    if wall < radius && height < radius {
        let from_axis = DVec2::new(radius - wall, radius - height);
        let length = from_axis.length();
        let (across, above) = (from_axis / length).into();
        Surface::new(radius - length, (outward * across, up * above))
    } else if wall < height {
        Surface::new(wall, (outward, 0.0))
    } else {
        Surface::new(height, (0.0, 0.0, up))
    }
}

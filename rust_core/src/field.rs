//! The Soccar field and the game's limits, in Unreal units, with RLGym's values.

use glam::Vec3A;

pub const TICKS_PER_SECOND: u16 = 120;

pub const SIDE_WALL_X: f32 = 4096.0;
pub const BACK_WALL_Y: f32 = 5120.0;
pub const BACK_NET_Y: f32 = 6000.0;
pub const CEILING_Z: f32 = 2044.0;
/// The corner walls are where `|x| + |y|` is this.
pub const CORNER: f32 = 8064.0;
pub const GOAL_HALF_WIDTH: f32 = 892.755;
pub const GOAL_HEIGHT: f32 = 642.775;
/// The ball is in a goal once its centre is this far from the halfway line.
pub const GOAL_THRESHOLD: f32 = 5215.5;
/// The middle of the mouth of the goal that blue attacks.
pub const ORANGE_GOAL: Vec3A = Vec3A::new(0.0, BACK_WALL_Y, GOAL_HEIGHT / 2.0);

pub const GRAVITY: f32 = 650.0;
pub const BALL_RADIUS: f32 = 91.25;
pub const BALL_RESTING_HEIGHT: f32 = 93.15;
pub const CAR_RESTING_HEIGHT: f32 = 17.0;
pub const BALL_MAX_SPEED: f32 = 6000.0;
/// In radians a second.
pub const BALL_MAX_SPIN: f32 = 6.0;
pub const CAR_MAX_SPEED: f32 = 2300.0;

pub const DOUBLE_JUMP_MAX_DELAY: f32 = 1.25;
pub const FLIP_TORQUE_TIME: f32 = 0.65;

pub const PAD_COUNT: usize = 34;
/// The first half of the pads. The others are these, turned half a turn, in reverse.
#[rustfmt::skip]
const PADS: [(i16, i16); PAD_COUNT / 2] = [
    (0, -4240), (-1792, -4184), (1792, -4184), (-3072, -4096), (3072, -4096), (-940, -3308),
    (940, -3308), (0, -2816), (-3584, -2484), (3584, -2484), (-1788, -2300), (1788, -2300),
    (-2048, -1036), (0, -1024), (2048, -1036), (-3584, 0), (-1024, 0),
];

pub const BIG_PADS: [usize; 6] = [3, 4, 15, 18, 29, 30];

/// Multiplying by this turns the field half a turn, so that orange sees it as blue does.
pub const HALF_TURN: Vec3A = Vec3A::new(-1.0, -1.0, 1.0);

pub fn pad_position(pad: usize) -> Vec3A {
    match PADS.get(pad) {
        Some(&(x, y)) => Vec3A::new(x.into(), y.into(), 0.0),
        None => pad_position(PAD_COUNT - 1 - pad) * HALF_TURN,
    }
}

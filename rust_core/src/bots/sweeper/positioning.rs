//! Who gets to the ball first, and where the others wait.

use glam::{Vec2, Vec3Swizzles};

use super::{
    Inputs, OWN_GOAL, View,
    driving::{Sprint, bearing, drive},
    forecast::STEP,
    strike::swerve,
};
use crate::{
    field::{PAD_COUNT, pad_position},
    state::{Body, Car, GameState, Team},
};

/// Bodies are judged by where they will be after this long.
const MOMENTUM_SECONDS: f32 = 0.4;
/// The distance that an opponent loses for each radian that it has to turn.
const RIVAL_TURN_COST: f32 = 1100.0;
/// Opponents are expected to let a higher ball drop.
const RIVAL_HEIGHT: f32 = 170.0;

/// For each rank, the share of the way from the goal to the ball, and the distance to one side.
/// The first is for a car that has been beaten to the ball, and the third keeps goal.
const POSTS: [(f32, f32); 5] = [
    (0.5, 0.0),
    (0.6, 0.0),
    (0.1, 0.0),
    (0.7, 1400.0),
    (0.4, -1400.0),
];
/// This near its post, a car turns to face the ball.
const POST_RADIUS: f32 = 400.0;
/// Its speed for each unit that it has yet to drive, and for each radian that it has yet to turn.
const ARRIVAL_GAIN: f32 = 2.5;
const FACING_GAIN: f32 = 400.0;
const BALL_BERTH: f32 = 250.0;
const ENOUGH_BOOST: f32 = 80.0;
const PAD_DETOUR: f32 = 550.0;

/// How many team-mates are better placed for the ball. All of them work out the same order.
pub fn rank(state: &GameState, car: usize) -> usize {
    let team = state.cars[car].team;
    let ball = state.ball.seen_by(team);
    let claim = |index: usize| {
        let body = state.cars[index].physics.seen_by(team);
        // A car that is ahead of the ball has to come back around it.
        let offside = (body.position.y - ball.position.y).max(0.0);
        (soon(&body).distance(soon(&ball)) + offside, index)
    };
    let own = claim(car);
    playing(state, team)
        .filter(|&(mate, _)| claim(mate) < own)
        .count()
}

/// The seconds until an opponent can be at the ball, which are infinite if none can soon.
pub fn rival_time(state: &GameState, view: &View) -> f32 {
    let team = view.car.team;
    let arrival = |(_, rival): (usize, &Car)| {
        let (body, mut sprint) = (rival.physics.seen_by(team), Sprint::new(rival));
        let turning = RIVAL_TURN_COST * bearing(&body, view.ball.position.xy()).abs();
        let reached = view.forecast.moments().iter().find(|ball| {
            let way = body.position.xy().distance(ball.position.xy()) + turning;
            sprint.run(STEP) > way && ball.position.z < RIVAL_HEIGHT
        });
        reached.map(|ball| ball.seconds)
    };
    playing(state, team.other())
        .filter_map(arrival)
        .fold(f32::INFINITY, f32::min)
}

/// Takes up the post for this rank, between the ball and the car's own goal.
pub fn cover(state: &GameState, view: &View, rank: usize) -> Inputs {
    let body = &view.car.physics;
    let (from, ball) = (body.position.xy(), soon(&view.ball));
    let (share, aside) = POSTS[rank % POSTS.len()];
    let post = OWN_GOAL.lerp(ball, share) + Vec2::X * aside;
    let gap = from.distance(post);
    if gap < POST_RADIUS {
        return drive(body, ball, FACING_GAIN * bearing(body, ball).abs());
    }
    let target = around_ball(from, by_way_of_boost(state, view, post), ball);
    swerve(view).unwrap_or_else(|| drive(body, target, ARRIVAL_GAIN * gap))
}

fn playing(state: &GameState, team: Team) -> impl Iterator<Item = (usize, &Car)> {
    let cars = state.cars.iter().enumerate();
    cars.filter(move |(_, car)| car.team == team && !car.is_demoed())
}

fn soon(body: &Body) -> Vec2 {
    (body.position + MOMENTUM_SECONDS * body.linear_velocity).xy()
}

/// The target, or a spot beside the ball if that is in the way.
fn around_ball(from: Vec2, target: Vec2, ball: Vec2) -> Vec2 {
    let way = (target - from).normalize_or(Vec2::NEG_Y);
    let (along, across) = (way.dot(ball - from), way.perp_dot(ball - from));
    if along > 0.0 && along < from.distance(target) && across.abs() < BALL_BERTH {
        ball - BALL_BERTH.copysign(across) * way.perp()
    } else {
        target
    }
}

/// The target, or a pad that is nearly on the way if the car needs one.
fn by_way_of_boost(state: &GameState, view: &View, target: Vec2) -> Vec2 {
    if view.car.boost_amount > ENOUGH_BOOST {
        return target;
    }
    let from = soon(&view.car.physics);
    let longest = from.distance(target) + PAD_DETOUR;
    let is_there = |&pad: &usize| match view.car.team {
        Team::Blue => state.boost_pad_timers[pad] <= 0.0,
        Team::Orange => state.boost_pad_timers[PAD_COUNT - 1 - pad] <= 0.0,
    };
    (0..PAD_COUNT)
        .filter(is_there)
        .map(|pad| pad_position(pad).xy())
        .filter(|&pad| from.distance(pad) + pad.distance(target) < longest)
        .min_by(|a, b| from.distance(*a).total_cmp(&from.distance(*b)))
        .unwrap_or(target)
}
